"""Answers outlive their dataset: adding it again, with other photographs too, carries them over."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from spml_core.arrays import Ints
from spml_core.datasets.dataset import Dataset, Splits
from spml_core.datasets.notes import Note
from spml_core.datasets.splits import by_id_as_text
from spml_core.readers.side_files.matching import class_places
from spml_core.text import counted
from spml_core.workspace.answers import Sheet, fingerprint, newest_answers
from spml_core.workspace.files import is_intact
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


class Inheritance(NamedTuple):
    dataset: Dataset  # with the earlier pilot held out, and a note on what is carried over
    sheets: tuple[Sheet, ...] = ()


def inherit(workspace: Workspace, name: str, dataset: Dataset) -> Inheritance:
    """From the dataset that last had this name, or from an earlier state of the same files."""
    if same := workspace.stores().get(name):
        return Inheritance(_with_its_splits(same, dataset))
    stores = workspace.every_store()[::-1]
    answered = (store for store in stores if store.count(Sheet) and is_intact(store.file))
    earlier = next((store for store in answered if _precedes(store, name, dataset)), None)
    if earlier is None or not len(answers := newest_answers(earlier)):
        return Inheritance(dataset)
    sheets = earlier.all(Sheet)
    rows = _same_images(earlier.dataset, dataset, sheets)
    labels = class_places(dataset.classes, earlier.dataset.classes)
    kept = int(((rows[answers.image] >= 0) & (labels[answers.label] >= 0)).sum())
    if not kept:
        return Inheritance(dataset)
    text = f"{counted(kept, 'answer')} carried over from the earlier {earlier.name!r}."
    if left := len(answers) - kept:
        text += f" {left:,} more stay with that one, as their images or classes are not here."
    pilot = rows[answers.completed & (earlier.dataset.split_names != "train")]
    dataset = replace(dataset, splits=_holding_out(dataset, pilot, rows))
    moved = tuple(_moved(sheet, rows.tolist(), labels.tolist()) for sheet in sheets)
    return Inheritance(replace(dataset, notes=(*dataset.notes, Note(text))), moved)


def _precedes(store: Store, name: str, dataset: Dataset) -> bool:
    same_files = Path(dataset.source).is_absolute() and store.dataset.source == dataset.source
    return store.name == name or (same_files and store.key != dataset.key)


def _with_its_splits(store: Store, dataset: Dataset) -> Dataset:
    """The same dataset once more is the same, although its pilot was moved when it was added."""
    moved = any(sheet.carried for sheet in store.all(Sheet))
    if moved and np.array_equal(store.dataset.splits.test, dataset.splits.test):
        again = replace(dataset, splits=store.dataset.splits)
        return again if again.key == store.key else dataset
    return dataset


def _same_images(old: Dataset, new: Dataset, sheets: list[Sheet]) -> Ints:
    """For each answered image, its row in `new`, or -1. Content decides, and failing that names."""
    marks = {row: mark for sheet in sheets for row, mark in sheet.fingerprints}
    sizes = {int(mark.partition(":")[0]) for mark in marks.values()}
    by_mark, by_name = defaultdict(list), defaultdict(list)
    for row, (name, photo) in enumerate(zip(new.file_names, new.photos, strict=True)):
        by_name[name].append(row)
        with suppress(OSError):
            if photo and Path(photo).stat().st_size in sizes:
                by_mark[fingerprint(photo)].append(row)

    def named(dataset: Dataset, row: int) -> set[str]:
        return {dataset.classes[label] for label in np.flatnonzero(dataset.labels.present[row])}

    rows = np.full(len(old), -1)
    for row in {answer.image for sheet in sheets for answer in sheet.answers}:
        twins, namesakes = by_mark[marks.get(row, "-")], by_name[old.file_names[row]]
        # Unrelated datasets both have a 1.jpg, so a name alone is not enough.
        agreeing = [each for each in namesakes if named(old, row) & named(new, each)]
        if len(agreeing) > 1:
            agreeing = [each for each in agreeing if new.part[each] == old.part[row]]
        rows[row] = [*(each for each in twins if each in namesakes), *twins, *agreeing, -1][0]
    return rows


def _holding_out(dataset: Dataset, pilot: Ints, answered: Ints) -> Splits:
    """New photographs shuffle the splits, and a pilot that is trained on can judge nothing.

    Its training images change places with validation images that have no answers. A fully labelled
    validation split, or one from a file of its own, stays as it is.
    """
    train, val, test = dataset.splits.by_name().values()
    if (
        dataset.labels.fully_labelled[val].any()
        or not np.isin(dataset.part[val], dataset.part[train]).all()
    ):
        return dataset.splits
    coming = np.intersect1d(train, pilot)
    free = np.random.default_rng(0).permutation(np.setdiff1d(val, answered))
    swapped = np.concatenate([coming[: len(free)], free[: len(coming)]])
    train, val = (by_id_as_text(np.setxor1d(s, swapped), dataset.image_ids) for s in (train, val))
    return Splits(train, val, test)


def _moved(sheet: Sheet, rows: list[int], labels: list[int]) -> Sheet:
    answers = (a._replace(image=rows[a.image], label=labels[a.label]) for a in sheet.answers)
    return msgspec.structs.replace(
        sheet,
        answers=tuple(each for each in answers if each.image >= 0 and each.label >= 0),
        fingerprints=tuple((rows[row], mark) for row, mark in sheet.fingerprints if rows[row] >= 0),
        carried=True,
    )
