"""The fit to COCO's captions that comes with the package, for any dataset with COCO's classes."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import msgspec

from spml_core.bias.choice import Choice
from spml_core.bias.vocabulary import usual_name


class CocoFit(msgspec.Struct, frozen=True):
    source: str
    images: int
    left_out: int  # test images of the sample in docs/results.md
    size_exponent: float
    distance_exponent: float
    frequencies: dict[str, float]

    def choice(self, classes: Sequence[str]) -> Choice | None:
        """None if one of the classes is not COCO's."""
        known = {usual_name(name): f for name, f in self.frequencies.items()}
        if any(usual_name(name) not in known for name in classes):
            return None
        f = tuple(known[usual_name(name)] for name in classes)
        return Choice(self.size_exponent, self.distance_exponent, f)


@cache
def coco_fit() -> CocoFit:
    stored = files(__package__).joinpath("coco_fit.json").read_bytes()
    return msgspec.json.decode(stored, type=CocoFit)
