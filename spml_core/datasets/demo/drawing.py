"""Draw a demo scene from its stored boxes and its id."""

from functools import cache
from itertools import cycle
from random import Random

from PIL import Image, ImageDraw, ImageFilter

from spml_core.datasets.dataset import Dataset
from spml_core.datasets.demo.backdrops import SKIES, backdrop
from spml_core.datasets.demo.pen import Pen
from spml_core.datasets.demo.sprites import LOOKS, SPRITES
from spml_core.datasets.demo.world import HEIGHT, KINDS, WIDTH, place_of

SHADOW = 38  # its opacity, out of 255


def draw_scene(dataset: Dataset, row: int) -> Image.Image:
    """The same picture every time. Each object fills its box exactly."""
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
    """At several sizes, the smallest first, since scaling from a near size is much cheaper."""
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
