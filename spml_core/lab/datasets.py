"""Adding, describing and removing datasets."""

import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spml_core.datasets.dataset import Dataset
from spml_core.datasets.reading import read_dataset
from spml_core.errors import UserError
from spml_core.lab.features import import_features
from spml_core.lab.labels import import_label_set
from spml_core.lab.stores import DEMO, dataset_names, open_store
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace, check_name


def add_dataset(
    workspace: Workspace,
    name: str,
    path: Path,
    *,
    test: Path | None = None,
    images: Path | None = None,
    captions: Path | Sequence[Path] | None = None,
    spotting: Path | None = None,
    frequencies: Path | None = None,
    single_positives: Path | None = None,
    within: Path | None = None,
    own_folder: Path | None = None,
) -> Store:
    """Read a dataset and store it, whole or not at all.

    `own_folder`, from `new_folder`, holds uploads and unpacked archives for as long as the dataset.
    """
    from spml_core.datasets.readers.cole import feature_files

    folder = own_folder or new_folder(workspace)
    existed = name in workspace.stores()
    try:
        check_new_name(name)
        dataset = read_dataset(
            path,
            test=test,
            images=images,
            captions=captions,
            spotting=spotting,
            frequencies=frequencies,
            single_positives=single_positives,
            unpack_to=folder,
            within=within,
        )
        store = workspace.add(name, dataset)
        try:
            if single_positives:
                import_label_set(store, "own", single_positives)
            if files := feature_files(path):
                import_features(store, files, "cole", "resnet50-cole")
        except BaseException:
            if not existed:
                workspace.remove(name)
            raise
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    workspace.adopt(store, folder)
    return store


def new_folder(workspace: Workspace) -> Path:
    return workspace.folder("imports", uuid.uuid4().hex[:12])


def check_new_name(name: str) -> None:
    check_name(name)
    if name == DEMO:
        raise UserError(f"{DEMO!r} is the built-in dataset. Choose another name.")


def remove_dataset(workspace: Workspace, name: str) -> None:
    """The demo comes back, without its results, when it is next opened."""
    workspace.remove(open_store(workspace, name).name)


def summary(store: Store) -> dict[str, Any]:
    dataset = store.dataset
    warnings = list(dataset.warnings)
    if reason := dataset.why_untrainable():
        warnings.append(f"It can be browsed but not trained on: {reason}.")
    return {
        "name": store.name,
        "images": len(dataset),
        "boxes": len(dataset.boxes.image) if dataset.boxes else 0,
        "classes": list(dataset.classes),
        "splits": {name: len(rows) for name, rows in dataset.splits.by_name().items()},
        "warnings": warnings,
        "classes_per_image": _classes_per_image(dataset),
        "photographs": len(dataset) if dataset.synthetic else sum(map(bool, dataset.photos)),
        "captions": len(dataset.captions.text) if dataset.captions else 0,
        "clicks": len(dataset.clicks.image) if dataset.clicks else 0,
        "synthetic": dataset.synthetic,
        "source": dataset.source,
    }


def dataset_table(workspace: Workspace) -> pd.DataFrame:
    summaries = [summary(open_store(workspace, name)) for name in dataset_names(workspace)]
    table = pd.DataFrame([row | {"classes": len(row["classes"])} for row in summaries])
    return table[["name", "images", "classes", "boxes", "photographs", "synthetic", "source"]]


def class_counts(dataset: Dataset) -> pd.DataFrame:
    """The number of images that contain each class, commonest first."""
    table = pd.DataFrame({"class": dataset.classes, "images": dataset.labels.sum(axis=0)})
    return table.sort_values("images", ascending=False, ignore_index=True)


def _classes_per_image(dataset: Dataset) -> float:
    counts = dataset.labels.sum(axis=1)
    return float(counts.sum() / max(np.count_nonzero(counts), 1))
