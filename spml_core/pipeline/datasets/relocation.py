"""Finding a dataset's photographs again when their folder has moved."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.readers.parsing.loader import Loader, exists
from spml_core.readers.parts.part import Part, Source
from spml_core.readers.parts.photo_search import find_photos
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


def have_moved(dataset: Dataset) -> bool:
    """Whether photographs that were found are gone, judged by a sample."""
    found = [] if dataset.preset else list(filter(None, dataset.photos))
    return not all(exists(Path(path)) for path in found[:: len(found) // 20 + 1])


def relocate(workspace: Workspace, store: Store, folder: Path, within: Path | None = None) -> Store:
    """Look for the photographs in `folder`. Those that are only in their old place stay there."""
    dataset, loader = store.dataset, Loader([within] if within else [])
    if dataset.synthetic or dataset.preset:
        raise UserError(
            f"{store.name!r} brings its own pictures. To use a folder of yours, add it with "
            "its annotations under another name."
        )
    if not (folder := loader.check(folder)).is_dir():
        raise UserError(f"{folder} is not a folder. Name the folder of the photographs.")
    # An old path says more than a file name: it tells train/1.jpg from val/1.jpg.
    names = [old or name for old, name in zip(dataset.photos, dataset.file_names, strict=True)]
    none = np.zeros(0, np.int64)
    wanted = Part(store.name, folder, None, [], list(dataset.image_ids), names, none, none)
    find_photos([(Source(folder, loader, folder), [wanted])])
    if not any(wanted.photos):
        raise UserError(
            f"{folder} holds none of this dataset's photographs, such as {dataset.file_names[0]}. "
            "Name the folder that does."
        )
    return workspace.add(store.name, with_photographs(dataset, wanted.photos, dataset.photos))


def with_photographs(dataset: Dataset, new: Sequence[str], old: Sequence[str]) -> Dataset:
    """Each image gets its new photograph, or else its old one if that is still there."""
    photos = tuple(
        path or (before if before and exists(Path(before)) else "")
        for path, before in zip(new, old, strict=True)
    )
    return dataset if photos == dataset.photos else dataset.with_photos(photos)
