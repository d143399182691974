"""Simulated people, who click on the first object that they spot and write captions."""

import math
from random import Random
from typing import NamedTuple

from spml_core.datasets.demo.world import HEIGHT, KINDS, WIDTH, Place

# A caption names class i first with a chance proportional to appeal x area^a x distance^-b.
SIZE_EXPONENT = 0.7
DISTANCE_EXPONENT = 0.5
STRAY_CLICKS = 0.08

_PLURALS = {"person": "people", "sheep": "sheep", "bus": "buses", "bench": "benches"}
_NUMBERS = {2: "two", 3: "three", 4: "four"}
_ALONE = ("{0} {place}", "a picture of {0} {place}", "there we saw {0}")
_TOGETHER = ("{0} and {1} {place}", "{0} {place}, with {1}", "{0} near {1}", "{0} {place}")


class Thing(NamedTuple):
    name: str
    x: int
    y: int
    w: int
    h: int


def click(things: list[Thing], random: Random) -> tuple[str, tuple[float, float]]:
    """The class that was spotted and the pixel that was clicked, now and then a stray one."""
    (thing,) = random.choices(things, [KINDS[thing.name].appeal for thing in things])
    if random.random() < STRAY_CLICKS:
        return thing.name, (random.random() * WIDTH, random.random() * HEIGHT)
    x, y = thing.x + thing.w * random.triangular(), thing.y + thing.h * random.triangular()
    return thing.name, (x, y)


def caption(things: list[Thing], place: Place, random: Random) -> str:
    groups: dict[str, list[Thing]] = {}
    for thing in things:
        groups.setdefault(thing.name, []).append(thing)
    # An exponential race: each class comes first in proportion to its weight.
    order = sorted(groups.values(), key=lambda group: random.expovariate(_prominence(group)))
    template = random.choice(_TOGETHER if len(order) > 1 else _ALONE)
    return template.format(*map(_phrase, order[:2]), place=place.phrase).capitalize() + "."


def _prominence(group: list[Thing]) -> float:
    area = distance = 0.0
    for _, x, y, w, h in group:
        area += w * h
        distance += math.hypot(x + (w - WIDTH) / 2, y + (h - HEIGHT) / 2) / len(group)
    size, offset = math.pow(area, SIZE_EXPONENT), math.pow(distance + 1e-6, DISTANCE_EXPONENT)
    return KINDS[group[0].name].appeal * size / offset


def _phrase(group: list[Thing]) -> str:
    name = group[0].name
    if len(group) == 1:
        return f"an {name}" if name[0] in "aeiou" else f"a {name}"
    return f"{_NUMBERS[len(group)]} {_PLURALS.get(name, name + 's')}"
