"""Make up the demo's annotations: which objects stand where."""

import math
from random import Random

import numpy as np

from spml_core.datasets.dataset import Boxes, Captions, Clicks, Dataset
from spml_core.datasets.demo.annotators import Thing, caption, click
from spml_core.datasets.demo.world import HEIGHT, KINDS, PLACES, WIDTH, Place, place_of
from spml_core.datasets.splits import make_splits
from spml_core.labels import Labels

CAPTIONS_PER_SCENE = 2
MOST_OVERLAP = 0.25  # of the smaller of two boxes, so that no object is hidden
TRIES = 6


def make_demo(seed: int = 0, images: int = 3000) -> Dataset:
    """Synthetic scenes with boxes, and simulated spotting clicks and captions."""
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
    """At least one, the tallest first, since those are the hardest to find room for."""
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
