"""Adding datasets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spml_core.arrays import Ints
from spml_core.datasets.classes import later_columns
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.download import PRESETS
from spml_core.datasets.notes import Note
from spml_core.errors import UserError
from spml_core.pipeline.datasets.relocation import with_photographs
from spml_core.pipeline.datasets.updating import follow, input_files, stored_versions
from spml_core.pipeline.feature_sets import import_features
from spml_core.pipeline.labels.drawing import import_label_set, put_imported
from spml_core.pipeline.stores import DEMO, dataset_names
from spml_core.readers.formats.cole import feature_files, observed_labels
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.reading import read_dataset
from spml_core.text import counted
from spml_core.workspace.answers import Sheet, add_sheets, newest_answers
from spml_core.workspace.files import is_intact
from spml_core.workspace.label_sets import imported_sets
from spml_core.workspace.outputs import note_inputs
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace, check_name


def add_dataset(
    workspace: Workspace,
    name: str,
    path: Path,
    *,
    own_folder: Path | None = None,
    source: str | None = None,
    **options: Any,
) -> Store:
    """Read a dataset with `read_dataset`'s options, and store it, whole or not at all.

    The same dataset again keeps its results, and the photographs and side files not given anew.
    `own_folder`, from `Workspace.importing`, holds the files that were uploaded.
    """
    check_name(name)
    if name == DEMO:
        raise UserError(f"{DEMO!r} is the built-in dataset. Choose another name.")
    with nullcontext(own_folder) if own_folder else workspace.importing() as folder:
        dataset = read_dataset(path, unpack_to=folder, **options)
        single_positives = options.get("single_positives")
        features: list[Path] = []
        label_sets: dict[str, Ints] = {}
        if dataset.boxes is None and not (single_positives or options.get("test")):
            loader = Loader([within, folder] if (within := options.get("within")) else [])
            for place in (Path(dataset.source), folder):  # a zip was unpacked in the second
                features = features or feature_files(place, loader)
                label_sets |= observed_labels(place, dataset, loader)
            dataset = replace(dataset, notes=(*dataset.notes, *loader.notes))
        with _stored(workspace, name, replace(dataset, source=source or dataset.source)) as store:
            if single_positives:
                own = Loader().check(single_positives)
                store = _with_own_labels(workspace, store, own, options.get("encoding"))
            for label_set, named in label_sets.items():
                put_imported(store, label_set, named, "Cole et al.'s arrays")
            if features:  # their rows are those of the labels beside them
                import_features(store, features, "file", "resnet50-cole")
            note_inputs(store, *input_files(path, options))
    return store


def _with_own_labels(workspace: Workspace, store: Store, path: Path, encoding: str | None) -> Store:
    earlier = imported_sets(store).get("own")
    if (own := import_label_set(store, "own", path, encoding)[0]) == (earlier or own):
        return store
    note = Note(
        f"{path.name} takes the place of the earlier single positives, whose runs are kept."
    )
    return workspace.add(store.name, replace(store.dataset, notes=(*store.dataset.notes, note)))


@contextmanager
def _stored(workspace: Workspace, name: str, dataset: Dataset) -> Iterator[Store]:
    """Store a dataset, and undo that if what follows fails."""
    earlier = workspace.stores().get(name)
    old = earlier.dataset if earlier and is_intact(earlier.file, thorough=True) else None
    sheets: list[Sheet] = []
    if earlier and old:
        dataset = _added_again(earlier, dataset)
    elif not earlier:
        dataset, sheets = _with_earlier_answers(workspace, name, dataset)
    store = workspace.add(name, dataset)
    try:
        add_sheets(store, sheets)
        yield store
    except BaseException:
        if old:
            workspace.add(name, old)
        elif not earlier:
            workspace.erase(store)
        raise


def _added_again(store: Store, fresh: Dataset) -> Dataset:
    """The photographs and side files that are not given anew are kept."""
    old, new = store.dataset, follow(stored_versions(store), fresh)
    if new.key == old.key and np.array_equal(new.photo_ids, old.photo_ids):
        return with_photographs(replace(new, identity=old.identity), new.photos, old.photos)
    return new  # which the workspace refuses under this name


def _with_earlier_answers(
    workspace: Workspace, name: str, fresh: Dataset
) -> tuple[Dataset, list[Sheet]]:
    """Continue the answered dataset that last had this name, or of which this is a changed copy.

    The new dataset gets its ids, splits and class edits, so that its answer log applies as it is.
    """
    for store in reversed(workspace.every_store()):
        if not (store.count(Sheet) and is_intact(store.file)):
            continue
        if store.name != name and not _is_changed_copy(fresh, store):
            continue
        answers, old = newest_answers(store), store.dataset
        new = follow(stored_versions(store), fresh)
        here = np.isin(old.photo_ids, new.photo_ids)[answers.image]
        if kept := int((here & (later_columns(old, new) >= 0)[answers.label]).sum()):
            text = f"{counted(kept, 'answer')} were carried over from the earlier {store.name!r}."
            if left := len(answers) - kept:
                text += f" {left:,} more are about photographs or classes that are not here."
            return replace(new, notes=(*new.notes, Note(text))), store.all(Sheet)
    return fresh, []


def _is_changed_copy(fresh: Dataset, store: Store) -> bool:
    old = store.dataset
    if old.source == fresh.source and Path(old.source).is_absolute():
        return old.key != fresh.key
    if (
        fresh.labels.fully_labelled.all()
        or not fresh.files
        or not set(old.classes) & {*fresh.classes}
    ):
        return False
    files = stored_versions(store)[0].files
    return bool(
        files
        and np.isin(files.contents[files.contents > 0], fresh.files.contents).sum() > len(old) / 2
    )


def suggest_name(workspace: Workspace, file_name: str) -> str:
    """A name that is valid and free, after a file or folder."""
    stem = "-".join(re.findall(r"[^\W_]+", file_name.partition(".")[0][:50])) or "dataset"
    taken = {*dataset_names(workspace), *PRESETS}
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if name not in taken)


def class_counts(dataset: Dataset) -> pd.DataFrame:
    """The number of images that contain each class, commonest first."""
    table = pd.DataFrame({"class": dataset.classes, "images": dataset.labels.present.sum(axis=0)})
    return table.sort_values("images", ascending=False, ignore_index=True)
