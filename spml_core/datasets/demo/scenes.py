"""The demo's annotations: its classes and places, where objects stand, and simulated annotators.

Heights and vertical positions are shares of the picture's height, counted from the top.
"""

import math
import random
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

import numpy as np

from spml_core.datasets.dataset import Boxes, Captions, Clicks, Dataset
from spml_core.datasets.splits import make_splits
from spml_core.labels import Labels

WIDTH, HEIGHT = 512, 384

Band = tuple[float, float]


@dataclass(frozen=True)
class Kind:
    """A class of object."""

    band: str  # where its lower edge lies
    height: float  # typical, in the foreground
    aspect: float  # width over height
    appeal: float  # how readily the simulated annotators notice it
    most: int = 1  # in one scene
    spread: float = 0.26  # of its centre about the middle of the picture, in widths
    brings: dict[str, float] = field(default_factory=dict)  # chances of its companions


@dataclass(frozen=True)
class Place:
    phrase: str  # ends a caption
    bands: dict[str, Band]
    chances: dict[str, float]


KINDS = {
    "person": Kind("ground", 0.34, 0.42, 6.0, most=3, spread=0.2),
    "tree": Kind("back", 0.62, 0.76, 0.4, most=3, spread=0.5),
    "car": Kind("road", 0.19, 2.25, 1.5, most=2),
    "bird": Kind("sky", 0.08, 1.35, 0.8, most=3, spread=0.45),
    "house": Kind("back", 0.52, 1.12, 0.7, most=2, spread=0.4),
    "dog": Kind("ground", 0.16, 1.3, 5.0, spread=0.15, brings={"person": 0.55, "ball": 0.3}),
    "boat": Kind("water", 0.46, 0.92, 2.0, most=2),
    "sheep": Kind("ground", 0.17, 1.35, 2.5, most=4, brings={"dog": 0.15}),
    "umbrella": Kind("ground", 0.34, 0.98, 1.0, most=2, spread=0.35, brings={"person": 0.5}),
    "bench": Kind("ground", 0.16, 1.8, 0.5, spread=0.4, brings={"tree": 0.5}),
    "ball": Kind("ground", 0.075, 1.0, 0.6, spread=0.3, brings={"person": 0.6}),
    "bicycle": Kind("ground", 0.19, 1.62, 1.2, brings={"person": 0.6}),
    "traffic light": Kind("back", 0.52, 0.22, 0.3, spread=0.6, brings={"car": 0.6}),
    "bus": Kind("road", 0.33, 2.15, 4.0, spread=0.12, brings={"traffic light": 0.3}),
    "kite": Kind("sky", 0.21, 0.66, 2.5, brings={"person": 0.9}),
    "balloon": Kind("sky", 0.27, 0.72, 3.0, most=2),
}

_ANYWHERE = {"person": 0.5, "bird": 0.3, "dog": 0.18, "bicycle": 0.08, "balloon": 0.02}
_OPEN = {"sky": (0.12, 0.44), "back": (0.6, 0.7), "ground": (0.74, 0.97), "road": (0.8, 0.95)}
_SHORE = _OPEN | {"water": (0.56, 0.67), "back": (0.76, 0.8), "ground": (0.8, 0.97)}
_STREET = _OPEN | {"back": (0.66, 0.69), "ground": (0.69, 0.73), "road": (0.83, 0.97)}

PLACES = {
    "park": Place(
        "in the park",
        _OPEN,
        _ANYWHERE | {"tree": 0.8, "bench": 0.4, "house": 0.2, "kite": 0.08, "umbrella": 0.07},
    ),
    "street": Place(
        "in town",
        _STREET,
        _ANYWHERE | {"car": 0.75, "house": 0.5, "tree": 0.45, "bus": 0.22, "traffic light": 0.2},
    ),
    "seaside": Place(
        "at the seaside",
        _SHORE,
        _ANYWHERE | {"boat": 0.6, "umbrella": 0.55, "bird": 0.5, "ball": 0.18, "kite": 0.1},
    ),
    "farm": Place(
        "in the countryside",
        _OPEN,
        _ANYWHERE | {"sheep": 0.55, "tree": 0.65, "house": 0.55, "car": 0.2, "balloon": 0.07},
    ),
    "lake": Place(
        "by the lake",
        _SHORE | {"road": (0.85, 0.97)},
        _ANYWHERE | {"boat": 0.5, "tree": 0.6, "bench": 0.2, "car": 0.18, "sheep": 0.1},
    ),
}


def place_of(image_id: str) -> str:
    """Derive a scene's place from its id, so that it can be drawn from the stored dataset alone."""
    return list(PLACES)[int(random.Random(image_id).random() * len(PLACES))]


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
    """Simulate a spotting click, and return its class and pixel. A few miss the object."""
    (thing,) = random.choices(things, [KINDS[thing.name].appeal for thing in things])
    if random.random() < STRAY_CLICKS:
        return thing.name, (random.random() * WIDTH, random.random() * HEIGHT)
    x, y = thing.x + thing.w * random.triangular(), thing.y + thing.h * random.triangular()
    return thing.name, (x, y)


def caption(things: list[Thing], place: Place, random: Random) -> str:
    """Simulate a caption that names up to two of the scene's classes."""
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


CAPTIONS_PER_SCENE = 2
MOST_OVERLAP = 0.25  # of the smaller of two boxes, so that no object is hidden
TRIES = 6


def make_demo(seed: int = 0, images: int = 3000) -> Dataset:
    """Generate the synthetic demo dataset, with boxes, spotting clicks and captions.

    Parameters
    ----------
    seed
        The seed of the scenes.
    images
        The number of scenes.

    Returns
    -------
    The dataset. It has no image files, since `draw_scene` draws each picture on demand.

    Examples
    --------
    >>> len(make_demo(images=100))
    100
    """
    random = Random(seed)
    ids = tuple(str(number) for number in range(1, images + 1))
    places = [PLACES[place_of(image_id)] for image_id in ids]
    scenes = [_compose(place, random) for place in places]
    clicks = [click(things, random) for things in scenes]
    captions = [
        caption(things, place, random)
        for things, place in zip(scenes, places, strict=True)
        for _ in range(CAPTIONS_PER_SCENE)
    ]

    rows = np.arange(images)
    column = {name: index for index, name in enumerate(KINDS)}
    boxes = Boxes(
        image=np.repeat(rows, [len(things) for things in scenes]),
        label=np.array([column[thing.name] for things in scenes for thing in things]),
        xywh=np.array([thing[1:] for things in scenes for thing in things], dtype=np.float64),
    )
    labels = np.zeros((images, len(KINDS)), dtype=bool)
    labels[boxes.image, boxes.label] = True
    return Dataset(
        classes=tuple(KINDS),
        image_ids=ids,
        file_names=tuple(f"scene-{image_id:0>4}.png" for image_id in ids),
        photos=("",) * images,
        sizes=np.tile(np.array([WIDTH, HEIGHT], dtype=np.float64), (images, 1)),
        part=np.zeros(images, dtype=np.int64),
        labels=Labels.of(labels),
        splits=make_splits(ids, rows),
        boxes=boxes,
        captions=Captions(np.repeat(rows, CAPTIONS_PER_SCENE), tuple(captions)),
        clicks=Clicks(
            image=rows,
            label=np.array([column[name] for name, _ in clicks]),
            xy=np.array([xy for _, xy in clicks]),
        ),
        source=f"Synthetic scenes drawn from seed {seed}",
        synthetic=True,
    )


def _compose(place: Place, random: Random) -> list[Thing]:
    things: list[Thing] = []
    for name in _choose_classes(place, random):
        for _ in range(1 + int(random.random() ** 2 * KINDS[name].most)):
            tries = (_put(name, place, random) for _ in range(TRIES))
            free = (new for new in tries if not any(_hides(new, old) for old in things))
            if thing := next(free, None):
                things.append(thing)
    return things


def _choose_classes(place: Place, random: Random) -> list[str]:
    """Choose at least one class. The tallest come first, since they are the hardest to place."""
    names: list[str] = []
    while not names:
        names = [name for name, chance in place.chances.items() if random.random() < chance]
    companions = [
        companion
        for name in names
        for companion, chance in KINDS[name].brings.items()
        if random.random() < chance
    ]
    return sorted(dict.fromkeys(names + companions), key=lambda name: -KINDS[name].height)


def _put(name: str, place: Place, random: Random) -> Thing:
    kind = KINDS[name]
    bottom = random.uniform(*place.bands[kind.band])
    nearness = 1.0 if kind.band == "sky" else (bottom - 0.2) / 0.65
    height = round(HEIGHT * kind.height * nearness * math.exp(random.uniform(-0.25, 0.25)))
    width = round(height * kind.aspect)
    x = round((0.5 + kind.spread * random.triangular(-2, 2)) * WIDTH - width / 2)
    room = WIDTH - width
    x = min(abs(x), 2 * room - abs(x)) % room  # bounces off the picture's sides
    return Thing(name, x, max(round(bottom * HEIGHT) - height, 6), width, height)


def _hides(a: Thing, b: Thing) -> bool:
    across = min(a.x + a.w, b.x + b.w) - max(a.x, b.x)
    if across <= 0:
        return False
    down = min(a.y + a.h, b.y + b.h) - max(a.y, b.y)
    return across * down > MOST_OVERLAP * min(a.w * a.h, b.w * b.h)
