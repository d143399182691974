"""Labels in three states: present, absent, or unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spml_core.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Labels:
    """Two (images, classes) masks that never overlap. A label in neither is unknown."""

    present: Bools
    absent: Bools

    def __post_init__(self) -> None:
        if self.present.shape != self.absent.shape or (self.present & self.absent).any():
            raise ValueError("present and absent need one shape, and no label can be both")

    @classmethod
    def of(cls, present: Bools, fully_labelled: Bools | bool = True) -> Self:
        """Build labels from positives. The rest are absent if fully labelled, or else unknown."""
        return cls(present, ~present & np.reshape(fully_labelled, (-1, 1)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the labels of several sets of images, one after another."""
        return cls(
            *(
                np.concatenate(each)
                for each in zip(*((p.present, p.absent) for p in parts), strict=True)
            )
        )

    def __len__(self) -> int:
        return len(self.present)

    def __getitem__(self, images: Ints | Bools | slice) -> Self:
        return type(self)(self.present[images], self.absent[images])

    @property
    def known(self) -> Bools:
        return self.present | self.absent

    @property
    def unknown(self) -> Bools:
        return ~self.known

    @cached_property
    def fully_labelled(self) -> Bools:
        """A mask of the images that have no unknown label."""
        return np.asarray(self.known.all(axis=1))

    @cached_property
    def blank(self) -> Bools:
        """(images,) those that are known to hold no class."""
        return np.asarray(self.absent.all(axis=1))

    @property
    def countable(self) -> Bools:
        """(images,) the fully labelled ones from which to estimate how common the classes are.

        Among incomplete labels, an image without a class is fully labelled for that very reason,
        so such images would be far too many.
        """
        return self.fully_labelled & (self.fully_labelled.all() | ~self.blank)

    @property
    def positives_only(self) -> bool:
        """Some labels are unknown, and none is known to be absent except in blank images."""
        return not (self.fully_labelled.all() or self.absent[~self.blank].any())

    def scorable(self) -> Self:
        """Return the labels that a model is scored on. Metrics skip the unknown ones.

        Positives alone would make any model perfect, and telling them from blank images is hardly
        harder. So where nothing else is known to be absent, the unknown labels count as absent.
        Otherwise a class without such a negative is left out.
        """
        if self.positives_only:
            return self.of(self.present)
        scored = self.absent[~self.blank].any(axis=0) | self.known.all(axis=0)
        return type(self)(self.present & scored, self.absent)

    def only(self, images: Bools) -> Self:
        """Return a copy in which the labels of all other images are unknown."""
        return type(self)(self.present & images[:, None], self.absent & images[:, None])

    def updated(self, newer: "Labels") -> Self:
        """Return the labels of `newer` where they are known, and these labels elsewhere."""
        return type(self)(
            newer.present | (self.present & ~newer.absent),
            newer.absent | (self.absent & ~newer.present),
        )
