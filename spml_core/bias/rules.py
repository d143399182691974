"""Bias models: each gives a weight to every class that is present in an image."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.bias.pairs import EPSILON, Pairs


def uniform(pairs: Pairs) -> Floats:
    return np.ones(len(pairs))


def size(pairs: Pairs) -> Floats:
    return pairs.area


def location(pairs: Pairs) -> Floats:
    return 1 / (pairs.distance + EPSILON)


def semantic(pairs: Pairs) -> Floats:
    return pairs.frequency


def size_mask(pairs: Pairs) -> Floats:
    return pairs.mask_area


def location_per_box(pairs: Pairs) -> Floats:
    return pairs.closeness


def custom(pairs: Pairs, *, size_exponent: float, distance_exponent: float) -> Floats:
    """A^a D^-b"""
    area, distance = pairs.area + EPSILON, pairs.distance + EPSILON
    return np.asarray(area**size_exponent * distance**-distance_exponent)


def fitted(pairs: Pairs, **exponents: float) -> Floats:
    """f A^a D^-b"""
    return pairs.frequency * custom(pairs, **exponents)


def caption(pairs: Pairs, *, first_mentions: Ints, **exponents: float) -> Floats:
    """The image's captions that name the class first; `fitted` where none names any."""
    mentioned = pairs.sum_by_image(first_mentions)[pairs.image] > 0
    return np.where(mentioned, first_mentions, fitted(pairs, **exponents))


@dataclass(frozen=True)
class BiasRule:
    weigh: Callable[..., Floats]
    needs: tuple[str, ...]  # what the dataset or the user must supply
    help: str


BIASES = {
    "uniform": BiasRule(uniform, (), "Every class in the image is equally likely to be named."),
    "size": BiasRule(size, ("boxes",), "A class is named in proportion to the area of its boxes."),
    "location": BiasRule(
        location,
        ("boxes", "sizes"),
        "A class is named more often the nearer its boxes lie, on average, to the centre.",
    ),
    "semantic": BiasRule(
        semantic,
        ("frequencies",),
        "A class is named in proportion to how often people notice that class anywhere (f_i).",
    ),
    "size-mask": BiasRule(
        size_mask,
        ("boxes", "masks"),
        "Size as the paper's code has it: the area of the masks, not of the boxes.",
    ),
    "location-per-box": BiasRule(
        location_per_box,
        ("boxes", "sizes"),
        "Location as the paper's code has it: every box adds its own nearness to the centre.",
    ),
    "fitted": BiasRule(
        fitted,
        ("fit",),
        "Class, size and location together, each weighted to match what people named first.",
    ),
    "caption": BiasRule(
        caption,
        ("captions", "fit"),
        "The class that one of the image's captions mentions first; fitted where there is none.",
    ),
    "custom": BiasRule(
        custom,
        ("boxes", "exponents"),
        "Your own mix of size and location: area to the power a, over distance to the power b.",
    ),
}
PAPER_BIASES = ("uniform", "size", "location", "semantic")
RESERVED = ("full", *BIASES)  # `full` keeps every label
