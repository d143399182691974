"""What a method that trains elsewhere is handed: the very images and labels that a run gets."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image

from spml_core.arrays import Ints
from spml_core.labels import Labels
from spml_core.pipeline.datasets.downloads import photo
from spml_core.training.features import Features
from spml_core.training.models.own import Examples
from spml_core.workspace.features import load_features
from spml_core.workspace.runs import training_labels
from spml_core.workspace.specs import RunSpec
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


@dataclass(frozen=True, eq=False)
class SplitArrays(Examples):
    file_names: list[str]
    photo: Callable[[int], Image.Image]  # of the image in this row, in RGB


@dataclass(frozen=True, eq=False)
class Arrays:
    classes: list[str]
    train: SplitArrays
    val: SplitArrays
    test: SplitArrays

    def as_npz(self) -> bytes:
        """`classes`, and `SPLIT_features`, `_present`, `_absent` and `_file_names`."""
        file, names = io.BytesIO(), ("features", "present", "absent", "file_names")
        splits = {"train": self.train, "val": self.val, "test": self.test}
        arrays = {f"{s}_{name}": getattr(splits[s], name) for s in splits for name in names}
        np.savez(file, allow_pickle=False, classes=self.classes, **arrays)
        return file.getvalue()


def hand_out(workspace: Workspace, store: Store, spec: RunSpec) -> Arrays:
    dataset, features = store.dataset, load_features(store, spec.study.features)

    def split(rows: Ints, vectors: Features, labels: Labels) -> SplitArrays:
        return SplitArrays(
            **vars(Examples.of(vectors, labels)),
            file_names=[dataset.file_names[row] for row in rows],
            photo=lambda at: photo(workspace, dataset, int(rows[at])).image,
        )

    splits = dataset.splits
    return Arrays(
        list(dataset.classes),
        split(splits.train, features.train, training_labels(store, spec)),
        split(splits.val, features.val, dataset.labels[splits.val]),
        split(splits.test, features.test, dataset.labels[splits.test]),
    )
