"""Train, validation and test splits, as Cole et al. make them."""

from collections.abc import Sequence

import numpy as np

from spml_core.arrays import Ints
from spml_core.datasets.dataset import Dataset, Splits

SPLIT_SEED = 1200
HELD_OUT = 0.2


def by_id_as_text(rows: Ints, image_ids: Sequence[str]) -> Ints:
    return np.array(sorted(rows.tolist(), key=image_ids.__getitem__), dtype=np.int64)


def cole_order(dataset: Dataset, part: int) -> Ints:
    """The rows of one part's labelled images, as Cole et al.'s arrays order them."""
    labelled = dataset.split_names != "none"
    return by_id_as_text(np.flatnonzero(labelled & (dataset.part == part)), dataset.image_ids)


def hold_out(rows: Ints, share: float = HELD_OUT) -> tuple[Ints, Ints]:
    """Split ordered rows into the kept and the held out, each in its original order."""
    shuffled = np.random.RandomState(SPLIT_SEED).permutation(len(rows))
    kept = len(rows) - round(share * len(rows))
    return rows[np.sort(shuffled[:kept])], rows[np.sort(shuffled[kept:])]


def make_splits(
    image_ids: Sequence[str], train: Ints, val: Ints | None = None, test: Ints | None = None
) -> Splits:
    """Keep the splits that are given, and hold the others out of `train`: test first."""
    train = by_id_as_text(train, image_ids)
    if test is None:
        train, test = hold_out(train)
    if val is None:
        train, val = hold_out(train)
    return Splits(train, by_id_as_text(val, image_ids), by_id_as_text(test, image_ids))
