"""Train, validation and test splits, as Cole et al. make them."""

from collections.abc import Sequence

import numpy as np

from spml_core.arrays import Array, Ints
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
    carved = ("val",) * (val is None) + ("test",) * (test is None)
    if test is None:
        train, test = hold_out(train)
    if val is None:
        train, val = hold_out(train)
    return Splits(train, by_id_as_text(val, image_ids), by_id_as_text(test, image_ids), carved)


def keep_splits(fresh: Dataset, earlier: Array) -> Splits:
    """Return the splits of a dataset that was read again, in which no photograph has moved.

    `earlier` names each photograph's split so far, or "none". A split that the source gives
    takes precedence. Where one file or folder had to be divided, its photographs stay where they
    were, and the new ones fill up whichever splits have become too small.
    """
    names = fresh.split_names.copy()
    for part in np.unique(fresh.part):
        rows = np.flatnonzero((fresh.part == part) & (fresh.split_names != "none"))
        choices, wanted = np.unique(names[rows], return_counts=True)
        staying = np.isin(earlier[rows], choices)
        names[rows[staying]] = earlier[rows[staying]]
        room = (wanted - (earlier[rows, None] == choices).sum(axis=0)).clip(min=0).cumsum()
        if len(new := np.random.default_rng(len(rows)).permutation(rows[~staying])):
            turns = (np.arange(len(new)) + 0.5) / len(new) * room[-1]
            names[new] = choices[np.searchsorted(room, turns, side="right")]
    ordered = {
        name: by_id_as_text(np.flatnonzero(names == name), fresh.image_ids)
        for name in fresh.splits.by_name()
    }
    return Splits(**ordered, carved=fresh.splits.carved)
