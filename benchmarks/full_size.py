"""`fast` at the size of COCO 2014 and of LVIS.

The features are generated: a direction for each class that is present, plus noise. How soon early
stopping ends a run depends on them, so real features will take a somewhat different time.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

import numpy as np

from benchmarks.common import COCO, SAMPLE, Row, empty_workspace, print_rows, require, spml
from benchmarks.study import epochs_trained
from spml_core.datasets.dataset import Dataset, Splits
from spml_core.datasets.splits import make_splits
from spml_core.labels import Labels
from spml_core.readers.reading import read_dataset
from spml_core.workspace.features import FeatureSet, put_features
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

WIDTH, SIGNAL = 2048, 0.07


def add(dataset: Dataset) -> Store:
    store, random = Workspace().add("big", dataset), np.random.default_rng(0)
    directions = SIGNAL * random.standard_normal((len(dataset.classes), WIDTH), np.float32)
    x = random.standard_normal((len(dataset), WIDTH), np.float32)
    x += dataset.labels.present.astype(np.float32) @ directions
    put_features(store, FeatureSet(key="generated", name="generated", dimensions=WIDTH), x)
    return store


def many_classes(images: int = 100_000, classes: int = 1200) -> Dataset:
    """Generated labels with a long tail."""
    weights = 1 / np.arange(10, classes + 10)
    drawn = np.random.default_rng(0).choice(classes, (images, 3), p=weights / weights.sum())
    labels = np.zeros((images, classes), bool)
    np.put_along_axis(labels, drawn, True, axis=1)
    ids, nothing = tuple(map(str, range(images))), np.zeros(images, int)
    return Dataset(
        classes=tuple(f"class {index}" for index in range(classes)),
        image_ids=ids,
        file_names=ids,
        photos=("",) * images,
        sizes=np.zeros((images, 2)),
        part=nothing,
        labels=Labels.of(labels),
        splits=make_splits(ids, np.arange(images)),
    )


def rows() -> Iterator[Row]:
    coco = read_dataset(
        COCO / "instances_train2014.json.gz",
        test=COCO / "instances_val2014.json.gz",
        frequencies=SAMPLE / "annotations/frequencies.csv",
    )
    for step in (4, 1):
        splits = Splits(*(rows[::step] for rows in coco.splits.by_name().values()))
        with empty_workspace():
            store = add(replace(coco, splits=splits))
            done = spml("train", "big", "--foreground")
            score = mean(run["test_map"] for run in done.result)
            each = 1e6 * done.seconds / epochs_trained(store) / len(splits.train)
            yield (
                f"{len(done.result)} runs, {len(splits.train):,} training images (mAP {score:.0f})",
                f"{done.seconds:.0f} s, {done.peak_gb:.1f} GB; {each:.1f} µs an image and epoch",
            )
    with empty_workspace():
        add(many_classes())
        done = spml("train", "big", "--loss=role", "--bias=uniform", "--seeds=0", "--foreground")
        work = "One ROLE run, 100,000 images and 1,200 classes"
        yield work, f"{done.seconds:.0f} s, {done.peak_gb:.1f} GB"


if __name__ == "__main__":
    require(COCO)
    print_rows(rows())
