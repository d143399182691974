"""The Overview's scene, in layers so that its objects can be moved. Each bias favours another."""

from functools import cache

from spml_core.datasets.demo.backdrops import SKIES, backdrop
from spml_core.datasets.demo.drawing import sprite_sizes
from spml_core.datasets.demo.world import HEIGHT, KINDS
from spml_core.pipeline.thumbnails import Shot, data_uri

WIDTH = 660
_THINGS = {  # x, y and height
    "tree": (28, 62, 250),
    "kite": (528, 36, 84),
    "ball": (326, 236, 34),
    "person": (410, 196, 140),
    "dog": (250, 306, 62),
}
FREQUENCIES = {name: KINDS[name].appeal for name in _THINGS}
# The exponents a and b that turn f × area^a / distance^b into each of the paper's biases.
EXPONENTS = {"uniform": (0, 0), "size": (1, 0), "location": (0, 1), "semantic": (0, 0)}


@cache
def scene() -> Shot:
    boxes = [
        {
            "class": name,
            "xywh": [x, y, round(height * KINDS[name].aspect), height],
            "sprite": data_uri(sprite_sizes(name, 0)[-1].convert("RGBA")),
        }
        for name, (x, y, height) in _THINGS.items()
    ]
    ground = backdrop("park", SKIES[0]).crop((0, 0, WIDTH, HEIGHT))
    return Shot(data_uri(ground), ground.size, boxes)
