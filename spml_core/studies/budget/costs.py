"""What a way of labelling costs, and how many full images the same time would buy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import pandas as pd

from spml_core.errors import UserError
from spml_core.workspace.label_sets import LabelSet, named_classes
from spml_core.workspace.specs import RunSpec
from spml_core.workspace.store import Store

LEAST_SECONDS, MOST_SECONDS = 0.01, 86_400.0


@dataclass(frozen=True)
class Prices:
    """An annotator's seconds. The defaults are examples, not measurements."""

    single: float = 3.0  # to name one class in an image
    full: float = 30.0  # to label an image fully
    answer: float = 2.0  # to say whether an image has a given class

    def __post_init__(self) -> None:
        for seconds in (self.single, self.full, self.answer):
            if not LEAST_SECONDS <= seconds <= MOST_SECONDS:
                raise UserError(
                    f"The seconds for an image must lie between {LEAST_SECONDS:g} and "
                    f"{MOST_SECONDS:,g}, not at {seconds:g}."
                )
        if self.single >= self.full:
            raise UserError(
                f"At {self.single:g} s for a single label and {self.full:g} s for a full image, "
                "single labels save nothing: label every image fully, or check the two times."
            )


@dataclass(frozen=True)
class Work:
    """Numbers of images by how they are labelled, and of questions answered."""

    full: int = 0
    single: int = 0
    answers: int = 0

    def hours(self, prices: Prices) -> float:
        return (self.full * prices.full + self._other_seconds(prices)) / 3600

    def as_full_images(self, prices: Prices) -> int:
        """The most images that can be fully labelled in the same time."""
        return self.full + math.floor(round(self._other_seconds(prices) / prices.full, 6))

    def _other_seconds(self, prices: Prices) -> float:
        return self.single * prices.single + self.answers * prices.answer


def training_work(store: Store, spec: RunSpec) -> Work:
    """An imported label set may name only some images, and only those are paid for."""
    images = len(store.dataset.splits.train)
    full = round(spec.kept_share * images)
    if not spec.biased:
        return Work(full)
    single = round((images - full) * _named_share(store, spec.label_set))
    classes = len(store.dataset.classes)
    return Work(full, single, min(spec.study.checked * classes, (images - full) * classes - single))


def validation_work(store: Store, validation: str) -> Work:
    images = len(store.dataset.splits.val)
    return Work(full=images) if validation == "full" else Work(single=images)


def share_of(count: int, images: int) -> float:
    """The shortest decimal share that selects exactly `count` of the images."""
    shares = (round(count / images, digits) for digits in range(1, 17))
    return next(share for share in shares if round(share * images) == count)


def quote(store: Store, shares: Sequence[float], prices: Prices, validation: str) -> pd.DataFrame:
    """Hours for each share before anything is trained: full_fraction, validation, full, single."""
    images = len(store.dataset.splits.train)
    counts = {share: round(share * images) for share in sorted({*shares, 1.0})}
    return pd.DataFrame(
        {
            "full_fraction": share,
            "validation": validation_work(store, validation).hours(prices),
            "full": Work(full=count).hours(prices),
            "single": Work(single=images - count).hours(prices),
        }
        for share, count in counts.items()
    )


@lru_cache(maxsize=256)
def _named_share(store: Store, label_set: str) -> float:
    record = store.get(LabelSet, label_set)
    if record is None:  # not drawn yet, and a draw names every image
        return 1.0
    named = named_classes(store, record)
    return float((named[store.dataset.splits.train] >= 0).mean())
