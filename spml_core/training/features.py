"""The features that a model receives. They may be on disk, and may be larger than memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Protocol, Self

from spml_core.arrays import Array, Floats, Ints

BLOCK = 2**21  # numbers that are read at once
SHORTEST = 1e-3  # shorter vectors are not scaled up further, since their direction is noise


class Rows(Protocol):
    """An array, or a file that reads like one, with a row for each image."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, images: slice | Ints, /) -> Array: ...


def blocks(rows: Rows) -> Iterator[slice]:
    """Yield slices of consecutive images that are small enough to hold in memory."""
    size = max(1, BLOCK // prod(rows.shape[1:]))
    return (slice(start, start + size) for start in range(0, len(rows), size))


@dataclass(frozen=True, eq=False)
class Features:
    """The features of some images, usually of one split."""

    pooled: Rows  # (images, D)
    regions: Rows | None = None  # (images, K, D), for a model that `reads_regions`

    def require_regions(self) -> Rows:
        assert self.regions is not None
        return self.regions

    def of(self, images: slice | Ints) -> "Features":
        """Read the features of these images into memory. A slice of all images reads nothing."""
        if isinstance(images, slice) and images == slice(None):
            return self
        return Features(self.pooled[images], None if self.regions is None else self.regions[images])


@dataclass(frozen=True, eq=False)
class FeatureSplits:
    train: Features
    val: Features
    test: Features
    names: Floats | None = None  # (L, D), for a model that `reads_names`

    def require_names(self) -> Floats:
        assert self.names is not None
        return self.names

    def by_name(self) -> dict[str, Features]:
        return {"train": self.train, "val": self.val, "test": self.test}


@dataclass(frozen=True)
class Standardised:
    """Scores, standardised for each class by the training images' mean and deviation."""

    train: Floats
    val: Floats
    mean: Floats
    deviation: Floats

    @classmethod
    def of(cls, train: Floats, val: Floats) -> Self:
        mean, deviation = train.mean(axis=0), train.std(axis=0).clip(1e-4)
        return cls((train - mean) / deviation, (val - mean) / deviation, mean, deviation)
