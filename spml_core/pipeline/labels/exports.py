"""Exporting a label set as files for other tools."""

import io
import re
import zipfile

import msgspec
import numpy as np
import pandas as pd

from spml_core.arrays import Ints
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.splits import cole_order
from spml_core.errors import look_up
from spml_core.text import to_plain_csv
from spml_core.workspace.label_sets import LabelSet, named_classes
from spml_core.workspace.store import Store

FORMATS = {
    "csv": "CSV: the class of each training image",
    "json": "COCO JSON, with only the named boxes",
    "zip": "ZIP of the arrays that the paper's code reads",
    "npy": "NPY: a matrix of 1 and 0",
    "rows.csv": "CSV: the image of each row of the NPY",
    "classes.csv": "CSV: the class of each column of the NPY",
}
_COLE_NAMES = {"location": "loc"}
PLAIN_COLE_NAMES = ("formatted_train_labels_obs.npy", "formatted_val_labels_obs.npy")


def export(store: Store, label_set: LabelSet, kind: str, split: str) -> bytes:
    """Return the contents of a label set's file in one of FORMATS.

    `split` (train, val, test or all) applies to CSV and JSON. Arrays always cover a whole
    annotation file.
    """
    look_up("kind of file", kind, FORMATS)
    if kind == "csv":
        return as_csv(store, label_set, split).encode()
    if kind == "json":
        return as_coco(store, label_set, split)
    if kind == "zip":
        return as_cole_zip(store, label_set)
    return _arrays(store, label_set, _cole_parts(store.dataset)["train"])[kind]


def as_csv(store: Store, label_set: LabelSet, split: str = "train") -> str:
    dataset, named = store.dataset, named_classes(store, label_set)
    return to_plain_csv(
        _table(dataset, named, _named_rows(dataset, named, split)).drop(columns="split")
    )


def as_coco(store: Store, label_set: LabelSet, split: str = "train") -> bytes:
    """Return COCO JSON with only the boxes of the named classes. Categories are numbered from 1."""
    dataset, named = store.dataset, named_classes(store, label_set)
    rows = _named_rows(dataset, named, split)
    ids = dict(zip(rows.tolist(), _coco_ids(dataset, rows), strict=True))
    images = [
        {"id": ids[row], "file_name": dataset.file_names[row]}
        | ({"width": round(width), "height": round(height)} if width else {})
        for row, (width, height) in zip(ids, dataset.sizes[rows].tolist(), strict=True)
    ]
    annotations = []
    if (boxes := dataset.boxes) is not None:
        kept = np.isin(boxes.image, rows) & (boxes.label == named[boxes.image])
        columns = (boxes.image[kept], boxes.label[kept], boxes.xywh[kept].astype(float).round(4))
        annotations = [
            {"image_id": ids[row], "category_id": label + 1, "bbox": [x, y, w, h], "area": w * h}
            for row, label, (x, y, w, h) in zip(*(each.tolist() for each in columns), strict=True)
        ]
    # A label that has no box still gets its annotation.
    boxed = {annotation["image_id"] for annotation in annotations}
    annotations += [
        {"image_id": ids[row], "category_id": int(named[row]) + 1}
        for row in ids
        if ids[row] not in boxed
    ]
    return msgspec.json.encode(
        {
            "info": {"description": f"Single positive labels: {title(label_set)}"},
            "images": images,
            "annotations": [
                {"id": number, "iscrowd": 0} | each for number, each in enumerate(annotations, 1)
            ],
            "categories": [
                {"id": number, "name": name} for number, name in enumerate(dataset.classes, 1)
            ],
        }
    )


def as_cole_zip(store: Store, label_set: LabelSet) -> bytes:
    """Return the observed labels under the file names that the paper's code reads.

    That code puts the bias in the name for COCO only, so each array is written under both names.
    """
    file, bias = io.BytesIO(), _COLE_NAMES.get(label_set.bias, label_set.bias)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for phase, part in _cole_parts(store.dataset).items():
            files = _arrays(store, label_set, part)
            archive.writestr(f"formatted_{phase}_{bias}_labels_obs.npy", files["npy"])
            archive.writestr(f"formatted_{phase}_labels_obs.npy", files["npy"])
            archive.writestr(f"formatted_{phase}_rows.csv", files["rows.csv"])
        archive.writestr("formatted_classes.csv", files["classes.csv"])
    return file.getvalue()


def title(label_set: LabelSet) -> str:
    return label_set.bias if label_set.imported else f"{label_set.bias}, seed {label_set.seed}"


def _arrays(store: Store, label_set: LabelSet, part: int) -> dict[str, bytes]:
    """Return an annotation file as a matrix of 1 (named) and 0, with its row and column lists."""
    dataset, named, matrix = store.dataset, named_classes(store, label_set), io.BytesIO()
    # Rows must match those of the arrays that a dataset came from, unlabelled images included.
    rows = np.flatnonzero(dataset.part == part)
    if not dataset.from_arrays:  # that code's own scripts drop the images without a class
        rows = cole_order(dataset, part)
        rows = rows[dataset.labels.present[rows].any(axis=1)]
    np.save(matrix, (named[rows, None] == np.arange(len(dataset.classes))).view(np.int8))
    classes = pd.DataFrame({"class": dataset.classes})
    return {
        "npy": matrix.getvalue(),
        "rows.csv": to_plain_csv(_table(dataset, named, rows).reset_index(names="row")).encode(),
        "classes.csv": to_plain_csv(classes.reset_index(names="column")).encode(),
    }


def _table(dataset: Dataset, named: Ints, rows: Ints) -> pd.DataFrame:
    columns = {
        "image_id": [dataset.image_ids[row] for row in rows],
        "file_name": [dataset.file_names[row] for row in rows],
        "split": dataset.split_names[rows],
        "class": np.array([*dataset.classes, ""])[named[rows]],
    }
    return pd.DataFrame(columns)


def _named_rows(dataset: Dataset, named: Ints, split: str) -> Ints:
    rows = look_up("split", split, dataset.splits.by_name() | {"all": dataset.splits.rows})
    return rows[named[rows] >= 0]


def _coco_ids(dataset: Dataset, rows: Ints) -> list[int]:
    """Return the images' own ids if they are distinct integers, as COCO needs, or else rows."""
    texts = [dataset.image_ids[row] for row in rows]
    ids = [int(text) for text in texts if re.fullmatch("[0-9]{1,15}", text)]
    return ids if len(set(ids)) == len(rows) else [int(row) + 1 for row in rows]


def _cole_parts(dataset: Dataset) -> dict[str, int]:
    """Map that code's `train` to our training file, and its `val` to our test file, if any."""
    splits = dataset.splits
    in_order = dataset.part[np.concatenate([splits.train, splits.test, splits.val])]
    return dict(zip(("train", "val"), pd.unique(in_order).tolist() or [0], strict=False))
