"""Small made-up datasets."""

from dataclasses import replace

import numpy as np

from spml_core.datasets.dataset import Boxes, Captions, Dataset
from spml_core.datasets.splits import make_splits
from spml_core.labels import Labels

CLASSES = ("person", "dog", "hot dog", "kite", "=mug")


def scenes(images=300, seed=0, **changes):
    """Random boxes in 200 x 100 images; the first image is empty."""
    rng = np.random.default_rng(seed)
    image = np.repeat(np.arange(1, images), rng.integers(1, 7, images - 1))
    label = rng.integers(len(CLASSES), size=len(image))
    xywh = rng.uniform([0, 0, 2, 2], [140, 60, 60, 40], (len(image), 4)).round(2)
    labels = np.zeros((images, len(CLASSES)), dtype=bool)
    labels[image, label] = True
    ids = tuple(str(row + 5) for row in range(images))
    fields = {
        "classes": CLASSES,
        "image_ids": ids,
        "file_names": tuple(f"{each}.jpg" for each in ids),
        "photos": ("",) * images,
        "sizes": np.tile([200.0, 100.0], (images, 1)),
        "part": np.zeros(images, dtype=int),
        "labels": Labels.of(labels),
        "splits": make_splits(ids, np.arange(1, images)),
        "boxes": Boxes(image, label, xywh),
    }
    return Dataset(**fields | changes)


def captioned(dataset, rows=None):
    """Each of these images gets a caption that names its classes, the last one first."""
    rows = np.flatnonzero(dataset.labels.present.any(axis=1)) if rows is None else np.sort(rows)
    names = np.array(dataset.classes)
    text = tuple(
        " and ".join(f"a {name}" for name in names[dataset.labels.present[row]][::-1])
        for row in rows
    )
    return replace(dataset, captions=Captions(rows, text))


def as_pilot(dataset):
    """The training images' full labels become unknown."""
    known = dataset.split_names != "train"
    kept = known[dataset.boxes.image]
    boxes = Boxes(dataset.boxes.image[kept], dataset.boxes.label[kept], dataset.boxes.xywh[kept])
    return replace(dataset, labels=dataset.labels.only(known), boxes=boxes)
