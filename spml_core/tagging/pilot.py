"""The pilot: a sample of photographs that are labelled fully, to measure how good a model is."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from spml_core.arrays import Bools, Floats, Ints
from spml_core.errors import UserError
from spml_core.text import counted, listed
from spml_core.workspace.answers import Answers, newest_answers
from spml_core.workspace.runs import pilot_strata
from spml_core.workspace.store import Store

SIZE = 300


@dataclass(frozen=True, eq=False)
class Pilot:
    """The photographs to label fully, and how far that work has come."""

    store: Store
    rows: Ints  # its images, in the order in which to label them
    done: Bools  # which of those have been labelled fully, though perhaps before a class was added
    held_out: int  # how many of them are never trained on
    classes_missing: list[str]  # the classes that none of its images is known to show
    new_classes: list[str]  # those that its finished images still have to be checked for

    @cached_property
    def table(self) -> pd.DataFrame:
        """The table to fill in: `file_name`, and a column for each class."""
        return full_label_table(self.store, self.rows)

    def describe(self) -> str:
        text = f"The pilot has {counted(len(self.rows), 'image')}, of which {self.done.sum():,} "
        text += "is done." if self.done.sum() == 1 else "are done."
        if self.new_classes:
            added = "a new class" if len(self.new_classes) == 1 else "new classes"
            text += f" Those only need to be checked for {added}: {listed(self.new_classes)}."
        if trained := len(self.rows) - self.held_out:
            text += (
                f" It includes {counted(trained, 'training image')}, "
                "which cannot be used to measure the model."
            )
        if self.classes_missing:
            text += f" None of its images is known to show {listed(self.classes_missing)}."
        return text


def choose_pilot(store: Store, size: int | None = None) -> Pilot:
    """Choose the pilot's photographs, so that every class is likely to be among them.

    A larger pilot contains every smaller one. Photographs that are done stay in it, however the
    dataset changes.

    Parameters
    ----------
    store : the dataset.
    size : how many photographs. By default, `default_size`.

    Returns
    -------
    The photographs, and which of them are done.

    Examples
    --------
    >>> choose_pilot(store, 60).done.sum()  # doctest: +SKIP
    0
    """
    dataset, answers, order = store.dataset, newest_answers(store), _order(store)
    size = default_size(store) if size is None else size
    if not 1 <= size <= len(order):
        raise UserError(
            f"A pilot of {store.name!r} takes from 1 to {len(order):,} images, not {size:,}.",
            command="--size",
        )
    kept = _kept(answers, size)
    rows = np.concatenate([kept, order[~np.isin(order, kept)]])[:size]
    # Shuffled, so that a pilot that is left half done is still a fair sample.
    rows = rows[np.argsort(lots(store)[rows] * 1e6 % 1)]
    done, is_shown = answers.finished[rows], answers.over(dataset.labels[rows], rows).present
    return Pilot(
        store,
        rows,
        done,
        held_out=int((dataset.split_names[rows] != "train").sum()),
        classes_missing=_names(store, ~is_shown.any(axis=0)),
        new_classes=_names(store, answers.unknown(rows[done]).any(axis=0)),
    )


def default_size(store: Store) -> int:
    """Return 300, or fewer if fewer images are held out of training, or more if more are done."""
    return max(_usual_size(store), len(_kept(newest_answers(store), None)))


def full_label_table(store: Store, rows: Ints) -> pd.DataFrame:
    """Return `file_name` and a column for each class, filled in with the answers so far.

    If all these photographs were finished before some classes were added, only those are listed.
    """
    dataset, answers = store.dataset, newest_answers(store)
    labels, is_open = answers.labels_of(rows), answers.unknown(rows).any(axis=0)
    asked = is_open if is_open.any() and answers.finished[rows].all() else np.ones_like(is_open)
    cells = np.select([labels.present, labels.absent], ["yes", "no"], "")[:, asked]
    names = {"file_name": [dataset.file_names[row] for row in rows]}
    if len(set(dataset.file_names)) < len(dataset):
        names["image_id"] = [dataset.image_ids[row] for row in rows]
    return pd.concat([pd.DataFrame(names), pd.DataFrame(cells, None, _names(store, asked))], axis=1)


def _names(store: Store, which: ArrayLike) -> list[str]:
    return [store.dataset.classes[label] for label in np.flatnonzero(which)]


def _usual_size(store: Store) -> int:
    splits = store.dataset.splits
    return min(SIZE, len(splits.val) + len(splits.test))


def _kept(answers: Answers, size: int | None) -> Ints:
    """The finished images that stay in the pilot, in an order that no update changes.

    A training image stays only if it was in the pilot of the version in which it was labelled,
    since questions and budgets finish training images too.
    """
    store, dataset = answers.store, answers.store.dataset
    is_training = dataset.split_names == "train"
    is_done = answers.finished & answers.answered
    is_kept = is_done & np.isin(dataset.split_names, ("val", "test"))
    sheets = np.unique(answers.sheet[(is_done & is_training)[answers.image]])
    numbers = {answers.sheets[place].version for place in sheets}
    for version in (each for each in store.versions() if each.version in numbers):
        chosen = _ids_in_order(version)[: size or _usual_size(version)]
        is_kept |= is_done & is_training & np.isin(dataset.photo_ids, chosen)
    rows = np.flatnonzero(is_kept)
    return rows[np.lexsort([lots(store)[rows], is_training[rows]])]


@lru_cache(maxsize=64)  # loading an earlier version is slow
def _ids_in_order(store: Store) -> Ints:
    return store.dataset.photo_ids[_order(store)]


@lru_cache(maxsize=4)
def _order(store: Store) -> Ints:
    """One image of each class, then more of each in proportion to the square root of its count.

    Validation and test images take turns. Training images come last, unless a class has no other.
    """
    dataset, strata, luck = store.dataset, pilot_strata(store), lots(store)
    rows = dataset.splits.rows
    images = pd.DataFrame(
        {"stratum": strata[rows], "split": dataset.split_names[rows], "lot": luck[rows]}, rows
    ).sort_values("lot")
    images["trained"] = images["split"] == "train"
    images["turn"] = images.groupby(["stratum", "split"]).cumcount()
    images = images.sort_values(["trained", "turn", "lot"])
    classes = images.groupby("stratum")
    count, place = classes["lot"].transform("size"), classes.cumcount()
    images["due"] = (place / np.sqrt(count)).where(place > 0, -count)
    images["trained"] &= place > 0
    return np.asarray(images.sort_values(["trained", "due", "lot"]).index)


def lots(store: Store) -> Floats:
    """Return an (N,) random number for each photograph, which it keeps in every version."""
    ids = store.dataset.photo_ids
    return np.asarray(np.random.default_rng(0).random(ids.max() + 1)[ids])
