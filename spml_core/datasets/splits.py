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


def hold_out(rows: Ints, share: float = HELD_OUT, groups: Ints | None = None) -> tuple[Ints, Ints]:
    """Split ordered rows into the kept and the held out, each in its original order.

    Rows that share a number in `groups` stay together, so the share is then met only roughly.
    """
    own = rows if groups is None else groups[rows]
    _, firsts, group, sizes = np.unique(own, True, True, True)
    shuffled = firsts.argsort()[np.random.RandomState(SPLIT_SEED).permutation(len(sizes))]
    held, room = np.zeros(len(sizes), bool), round(share * len(rows))
    for each, size in zip(shuffled[::-1].tolist(), sizes[shuffled[::-1]].tolist(), strict=True):
        if size < 2 * room:  # taking it comes closer to the share than leaving it
            held[each], room = True, room - size
    if room and not held.any() and len(sizes) > 1:
        held[sizes.argmin()] = True
    return rows[~held[group]], rows[held[group]]


def make_splits(
    image_ids: Sequence[str],
    train: Ints,
    val: Ints | None = None,
    test: Ints | None = None,
    groups: Ints | None = None,
) -> Splits:
    """Keep the splits that are given, and hold the others out of `train`: test first."""
    train = by_id_as_text(train, image_ids)
    carved = ("val",) * (val is None) + ("test",) * (test is None)
    if test is None:
        train, test = hold_out(train, groups=groups)
    if val is None:
        train, val = hold_out(train, groups=groups)
    return Splits(train, by_id_as_text(val, image_ids), by_id_as_text(test, image_ids), carved)


def keep_splits(fresh: Dataset, earlier: Array) -> Splits:
    """Return the splits of a dataset that was read again, in which no photograph has moved.

    `earlier` names each photograph's split so far, or "none". A split that the source gives
    takes precedence. Where one file or folder had to be divided, its photographs stay where they
    were, and the new ones fill up whichever splits have become too small. A new photograph
    whose group is there already joins that group's split, or none if the group is in several.
    """
    names = fresh.split_names.copy()
    groups = np.arange(len(fresh)) if fresh.groups is None else fresh.groups
    for part in np.unique(fresh.part):
        rows = np.flatnonzero((fresh.part == part) & (fresh.split_names != "none"))
        choices, wanted = np.unique(names[rows], return_counts=True)
        staying = np.isin(earlier[rows], choices)
        names[rows[staying]] = earlier[rows[staying]]
        has_group = np.array(
            [np.isin(groups[rows], groups[rows[earlier[rows] == name]]) for name in choices]
        )
        joining = ~staying & has_group.any(axis=0)
        for name, is_there in zip(choices, has_group, strict=True):
            names[rows[joining & is_there]] = name
        names[rows[joining & (has_group.sum(axis=0) > 1)]] = "none"
        placed = names[rows[staying | joining], None]
        room = (wanted - (placed == choices).sum(axis=0)).clip(min=0).cumsum()
        if len(new := rows[~staying & ~joining]):
            _, group, sizes = np.unique(groups[new], return_inverse=True, return_counts=True)
            order = np.random.default_rng(len(rows)).permutation(len(sizes))
            turns = (sizes[order].cumsum() - sizes[order] / 2) / len(new) * room[-1]
            names[new] = choices[np.searchsorted(room, turns, side="right")][order.argsort()][group]
    ordered = {
        name: by_id_as_text(np.flatnonzero(names == name), fresh.image_ids)
        for name in fresh.splits.by_name()
    }
    return Splits(**ordered, carved=fresh.splits.carved)
