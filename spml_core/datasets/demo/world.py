"""What the demo's world holds: its classes, its places, and what is found where.

Heights and vertical positions are shares of the picture's height, counted from the top.
"""

import random
from dataclasses import dataclass, field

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
    """Follows from the id, so that a scene can be drawn again from what a dataset stores."""
    return list(PLACES)[int(random.Random(image_id).random() * len(PLACES))]
