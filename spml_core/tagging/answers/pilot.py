"""The pilot: which images to label fully, and how much each of them stands for."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats, Ints
from spml_core.errors import UserError
from spml_core.text import counted, listed
from spml_core.workspace.answers import newest_answers
from spml_core.workspace.runs import pilot_strata
from spml_core.workspace.store import Store

SIZE = 300


@dataclass(frozen=True, eq=False)
class Pilot:
    rows: Ints  # its images, in the order in which to label them
    done: Bools  # which of those are fully labelled by now
    held_out: int  # how many of them are never trained on
    classes_missing: list[str]  # that none of its images is known to hold
    table: pd.DataFrame  # to fill in

    def describe(self) -> str:
        text = (
            f"A pilot of {counted(len(self.rows), 'image')}, of which {self.done.sum():,} are done."
        )
        if trained := len(self.rows) - self.held_out:
            text += f" It has {counted(trained, 'training image')}, which can teach but not judge."
        if self.classes_missing:
            text += f" None is known to hold {listed(self.classes_missing)}."
        return text


def choose_pilot(store: Store, size: int | None) -> Pilot:
    """A larger pilot contains every smaller one, and images that are done stay in it."""
    dataset, answers, order = store.dataset, newest_answers(store), _order(store)
    size = default_size(store) if size is None else size
    if not 1 <= size <= len(order):
        raise UserError(
            f"A pilot of {store.name!r} takes from 1 to {len(order):,} images, not {size:,}.",
            command="--size",
        )
    begun = answers.completed & (dataset.split_names != "train")
    rows = order[np.argsort(~begun[order], kind="stable")][:size]
    # Shuffled, so that a pilot that is left half done is still a fair sample.
    rows = rows[np.argsort(_luck(store)[rows] * 1e6 % 1)]
    held = answers.over(dataset.labels[rows], rows).present.any(axis=0)
    missing = [dataset.classes[label] for label in np.flatnonzero(~held)]
    held_out = int((dataset.split_names[rows] != "train").sum())
    return Pilot(rows, answers.completed[rows], held_out, missing, full_label_table(store, rows))


def full_label_table(store: Store, rows: Ints) -> pd.DataFrame:
    """file_name, and a column for each class with the answers so far."""
    dataset, answers = store.dataset, newest_answers(store)
    labels, names = answers.labels[rows], [dataset.file_names[row] for row in rows]
    cells = np.select([labels.present, labels.absent], ["yes", "no"], "")
    which = {"file_name": names}
    if len(set(dataset.file_names)) < len(dataset):
        which["image_id"] = [dataset.image_ids[row] for row in rows]
    return pd.concat([pd.DataFrame(which), pd.DataFrame(cells, None, dataset.classes)], axis=1)


def default_size(store: Store) -> int:
    splits = store.dataset.splits
    return min(SIZE, len(splits.val) + len(splits.test))


@lru_cache(maxsize=4)
def _order(store: Store) -> Ints:
    """One image of each class, then more of each in proportion to the root of its count.

    Validation and test images take turns. Training images come last, or where a class has no other.
    """
    dataset, strata, luck = store.dataset, pilot_strata(store), _luck(store)
    rows = dataset.splits.rows
    images = pd.DataFrame(
        {"stratum": strata[rows], "split": dataset.split_names[rows], "luck": luck[rows]}, rows
    ).sort_values("luck")
    images["trained"] = images["split"] == "train"
    images["turn"] = images.groupby(["stratum", "split"]).cumcount()
    images = images.sort_values(["trained", "turn", "luck"])
    classes = images.groupby("stratum")
    count, place = classes["luck"].transform("size"), classes.cumcount()
    images["due"] = (place / np.sqrt(count)).where(place > 0, -count)
    images["trained"] &= place > 0
    return np.asarray(images.sort_values(["trained", "due", "luck"]).index)


def _luck(store: Store) -> Floats:
    return np.random.default_rng(0).random(len(store.dataset))
