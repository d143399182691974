"""Adding datasets."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any

import pandas as pd

from spml_core.arrays import Ints
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.download import PRESETS
from spml_core.datasets.notes import Note
from spml_core.errors import UserError
from spml_core.pipeline.datasets.relocation import with_photographs
from spml_core.pipeline.features.feature_sets import import_features
from spml_core.pipeline.labels.drawing import import_label_set, put_imported
from spml_core.pipeline.stores import DEMO, dataset_names
from spml_core.readers.formats.cole import feature_files, observed_labels
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.reading import read_dataset
from spml_core.tagging.answers.carrying import inherit
from spml_core.workspace.answers import add_sheets
from spml_core.workspace.files import is_intact
from spml_core.workspace.label_sets import imported_sets
from spml_core.workspace.outputs import note_inputs
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace, check_name

_SIDE_FILES = ("test", "spotting", "frequencies", "single_positives")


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
            captions = options.get("captions")
            note_inputs(store, path, *map(options.get, _SIDE_FILES))
            note_inputs(store, *(captions if isinstance(captions, list | tuple) else [captions]))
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
    dataset, sheets = inherit(workspace, name, dataset)
    store = workspace.add(
        name, _updated(old, dataset) if old and old.key == dataset.key else dataset
    )
    try:
        add_sheets(store, sheets)
        yield store
    except BaseException:
        if old:
            workspace.add(name, old)
        elif not earlier:
            workspace.erase(store)
        raise


def _updated(old: Dataset, new: Dataset) -> Dataset:
    kept = {
        field: getattr(old, field)
        for field in ("captions", "clicks", "frequencies")
        if getattr(new, field) is None and getattr(old, field) is not None
    }
    notes = [Note(f"The {field} were kept from an earlier import.") for field in kept]
    new = replace(new, **kept, notes=(*new.notes, *notes))
    return with_photographs(new, new.photos, old.photos)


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
