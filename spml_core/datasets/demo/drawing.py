"""Drawing a demo scene: a landscape that contains no class, and a sprite in each stored box."""

import math
from collections.abc import Callable
from functools import cache
from itertools import cycle
from random import Random
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter

from spml_core.datasets.dataset import Dataset
from spml_core.datasets.demo.scenes import HEIGHT, KINDS, WIDTH, make_demo, place_of
from spml_core.datasets.demo.sprites import LOOKS, SPRITES, Pen, mix, shade, tint

SPAN = 240  # in units of a hundredth of the height


class Sky(NamedTuple):
    top: str
    haze: str  # at the horizon; far things fade into it
    sun: str
    sun_height: float


SKIES = (
    Sky("#6dbdf0", "#d9f1fb", "#fff3b8", 13),
    Sky("#8fd0e8", "#fdf2d9", "#fffbe6", 24),
    Sky("#97a8e6", "#ffd9bd", "#fff0cf", 36),
    Sky("#a9c8e4", "#eef3f5", "#fbfcf6", 17),
)


@cache
def backdrop(place: str, sky: Sky) -> Image.Image:
    scale = 2 * HEIGHT / 100
    size = (int(SPAN * scale) // 2 * 2, 2 * HEIGHT)
    image = Image.new("RGB", size)
    pen, random = Pen(image, scale), Random(place + sky.top)
    _sky(pen, sky, random)
    _GROUNDS[place](pen, sky.haze, random)
    return image.reduce(2)


def _sky(pen: Pen, sky: Sky, random: Random) -> None:
    for step in range(120):
        pen.box(mix(sky.top, sky.haze, min(step / 100, 1)), 0, step / 2, SPAN, 0.5)
    x = random.uniform(40, SPAN - 40)
    pen.oval(mix(mix(sky.top, sky.haze, sky.sun_height / 50), sky.sun, 0.35), x, sky.sun_height, 9)
    pen.oval(sky.sun, x, sky.sun_height, 6)
    for left in range(0, SPAN, 48):
        x, y, r = left + random.uniform(0, 30), random.uniform(10, 32), random.uniform(2.6, 4.6)
        colour = tint(sky.haze, 0.7)
        pen.box(colour, x - 3 * r, y - r, 6 * r, r, r / 2)
        pen.pie(colour, x - r, y - r / 2, 1.3 * r, 1.4 * r, (180, 360))
        pen.pie(colour, x + 0.8 * r, y - r / 2, 1.2 * r, r, (180, 360))


def _wave(pen: Pen, colour: str, level: float, swing: float, random: Random) -> None:
    """Fill everything below a gently rolling line."""
    a, b = random.uniform(0, 7), random.uniform(0, 7)
    crest = [
        (float(x), level + swing * (math.sin(x / 21 + a) + 0.4 * math.sin(x / 9 + b)))
        for x in range(SPAN + 1)
    ]
    pen.shape(colour, [*crest, (SPAN, 100), (0, 100)])


def _meadow(pen: Pen, grass: str, top: float, random: Random) -> None:
    for _ in range(34):
        x, y = random.uniform(0, SPAN), random.uniform(top, 99)
        for lean in (-0.8, 0, 0.8):
            pen.line(shade(grass, 0.1), 0.4, [(x + lean / 2, y), (x + 1.3 * lean, y - 1.5)])
        pen.oval(tint(grass, 0.7), random.uniform(0, SPAN), random.uniform(top, 99), 0.45)


def _water(pen: Pen, colour: str, haze: str, random: Random) -> None:
    for step in range(28):
        pen.box(mix(colour, haze, 0.1 + step / 80), 0, 50 + step, SPAN, 1)
    for _ in range(30):
        x, y = random.uniform(0, SPAN), random.uniform(52, 69)
        pen.line(mix(colour, haze, 0.6), 0.5, [(x, y), (x + random.uniform(3, 9), y)])


def _skyline(pen: Pen, colour: str, tallest: float, random: Random) -> None:
    x = 0.0
    while x < SPAN:
        width, top = random.uniform(8, 15), 62 - tallest * random.uniform(0.45, 1)
        pen.box(colour, x, top, width, 64 - top, 0.6)
        for y in range(int(top) + 3, 60, 4):
            for column in range(2, int(width) - 2, 3):
                pen.box(tint(colour, 0.25), x + column, y, 1.4, 1.8)
        x += width + random.uniform(-1, 4)


def _park(pen: Pen, haze: str, random: Random) -> None:
    grass = mix("#8fcf72", haze, 0.12)
    _skyline(pen, mix("#8ea6c8", haze, 0.65), 26, random)
    _wave(pen, mix("#6fb98a", haze, 0.4), 52, 2, random)
    _wave(pen, tint(grass, 0.15), 57, 1, random)
    _wave(pen, mix("#efdcb4", haze, 0.2), 75, 2, random)
    _wave(pen, grass, 85, 2, random)
    _meadow(pen, grass, 90, random)


def _street(pen: Pen, haze: str, random: Random) -> None:
    _skyline(pen, mix("#8ea6c8", haze, 0.68), 42, random)
    _skyline(pen, mix("#8497c0", haze, 0.45), 25, random)
    _wave(pen, mix("#86c583", haze, 0.25), 60, 0.5, random)
    pen.box(mix("#dcd5cc", haze, 0.2), 0, 65, SPAN, 10)
    pen.box("#b9b5b4", 0, 74.5, SPAN, 1.5)
    pen.box(mix("#737c92", haze, 0.1), 0, 76, SPAN, 24)
    for x in range(0, SPAN, 24):
        pen.box("#eeeadd", x, 87, 12, 1.1, 0.5)


def _seaside(pen: Pen, haze: str, random: Random) -> None:
    sand = mix("#f5dca6", haze, 0.15)
    for _ in range(2):
        x, half = random.uniform(0, SPAN), random.uniform(16, 30)
        pen.pie(mix("#7fa9b5", haze, 0.5), x, 52, half, half / 4, (180, 360))
    _water(pen, "#2fa4cf", haze, random)
    shore = random.random()
    for colour, level in (("#f7fcfc", 71), (shade(sand, 0.07), 72.5), (sand, 75.5)):
        _wave(pen, colour, level, 1.2, Random(shore))
    for _ in range(70):
        pen.oval(shade(sand, 0.1), random.uniform(0, SPAN), random.uniform(79, 99), 0.6, 0.3)


def _farm(pen: Pen, haze: str, random: Random) -> None:
    grass = mix("#9ccd66", haze, 0.1)
    _wave(pen, mix("#7fb0b0", haze, 0.55), 44, 4, random)
    _wave(pen, mix("#7dbb7e", haze, 0.3), 51, 3, random)
    _wave(pen, mix("#e8d177", haze, 0.2), 56, 1.5, random)
    _wave(pen, tint(grass, 0.18), 64, 3, random)
    _wave(pen, grass, 78, 3, random)
    _meadow(pen, grass, 72, random)


def _lake(pen: Pen, haze: str, random: Random) -> None:
    grass, rock = mix("#86c674", haze, 0.12), mix("#7f93c2", haze, 0.35)
    for left in random.sample(range(0, SPAN, 30), SPAN // 30):
        x, rise = left + random.uniform(0, 20), random.uniform(16, 32)
        y, cap = 51 - rise, rise / 4
        pen.shape(rock, [(x, y), (x + 1.2 * rise, 51), (x - 1.2 * rise, 51)])
        pen.shape(shade(rock, 0.1), [(x, y), (x + 1.2 * rise, 51), (x + cap, 51)])
        snow = ((0, 0), (1.2, 1), (0.5, 0.8), (0, 1.2), (-0.5, 0.8), (-1.2, 1))
        pen.shape(tint(haze, 0.7), [(x + dx * cap, y + dy * cap) for dx, dy in snow])
    _wave(pen, mix("#5fa088", haze, 0.35), 47.5, 1.4, random)
    _water(pen, "#4f9fd0", haze, random)
    _wave(pen, tint(grass, 0.2), 72, 1.2, random)
    _wave(pen, grass, 83, 2, random)
    _meadow(pen, grass, 78, random)


_GROUNDS: dict[str, Callable[[Pen, str, Random], None]] = {
    "park": _park,
    "street": _street,
    "seaside": _seaside,
    "farm": _farm,
    "lake": _lake,
}


SHADOW = 38  # its opacity, out of 255


def original_scenes(dataset: Dataset) -> Dataset:
    """Return the demo as it was before its classes were edited. Its pictures never change."""
    return _unedited(len(dataset)) if dataset.identity else dataset


@cache
def _unedited(images: int) -> Dataset:
    return make_demo(images=images)


def draw_scene(dataset: Dataset, row: int) -> Image.Image:
    """Draw one scene, the same every time. Each object fills its box exactly."""
    dataset = original_scenes(dataset)
    assert dataset.boxes is not None
    image_id = dataset.image_ids[row]
    random = Random(f"looks of {image_id}")
    landscape = backdrop(place_of(image_id), random.choice(SKIES))
    left = random.randrange(landscape.width - WIDTH)
    scene = landscape.crop((left, 0, left + WIDTH, HEIGHT))

    own = dataset.boxes.of(row)
    names = [dataset.classes[label] for label in dataset.boxes.label[own]]
    things = zip(names, dataset.boxes.xywh[own].astype(int).tolist(), strict=True)
    looks = {name: cycle(random.sample(range(LOOKS), LOOKS)) for name in names}  # no twins
    for name, (x, y, w, h) in sorted(things, key=lambda thing: thing[1][1] + thing[1][3]):
        if KINDS[name].band != "sky":
            depth = 4 + w // 10
            scene.paste((30, 45, 70), (x, y + h - depth // 2 - 1), _shadow(w, depth, SHADOW))
        sizes = sprite_sizes(name, next(looks[name]))
        source = next((size for size in sizes if size.height >= h), sizes[-1])
        sprite = source.resize((w, h), Image.Resampling.BILINEAR)
        if random.random() < 0.5:
            sprite = sprite.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        scene.paste(sprite, (x, y), sprite)
    return scene


@cache
def sprite_sizes(name: str, look: int) -> list[Image.Image]:
    """Draw a sprite at several sizes, smallest first, since scaling from a near size is faster."""
    image = Image.new("RGBa", (620, 620))
    SPRITES[name](Pen(image, 6), look)
    image = image.crop(image.getbbox())
    return [image.reduce(factor, _whole_blocks(image, factor)) for factor in (8, 4, 3, 2)]


def _whole_blocks(image: Image.Image, side: int) -> tuple[int, int, int, int]:
    return 0, 0, image.width // side * side, image.height // side * side


@cache
def _shadow(width: int, depth: int, opacity: int) -> Image.Image:
    mask = Image.new("L", (width, depth))
    ImageDraw.Draw(mask).ellipse((width * 0.04, 1, width * 0.96, depth - 1), opacity)
    return mask.filter(ImageFilter.BoxBlur(1))
