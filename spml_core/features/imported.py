"""Features that were extracted elsewhere, from .npy files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from spml_core.arrays import Array, Floats, Ints
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.splits import cole_order
from spml_core.errors import UserError, look_up
from spml_core.readers.parsing.npy_files import open_array
from spml_core.text import counted

RowOrder = Literal["file", "cole"]

_MEANINGS = {
    "file": "one row for each image, in the annotation file's order",
    "cole": "one row for each image that is in a split, ordered by id as text",
}
_BLOCK = 4096  # rows copied at a time, so that memory holds the features only once


def read_features(dataset: Dataset, paths: Sequence[Path], row_order: RowOrder) -> Floats:
    """(N, D) features in the dataset's row order, from one file for each of its parts.

    Under `cole`, images in no split have no row in the files and get zeros. The result is
    float16 if every file is, and otherwise float32.
    """
    look_up("row order", row_order, _MEANINGS)
    parts = np.unique(dataset.part).tolist()
    if len(paths) != len(parts):
        sizes = ", ".join(counted(int((dataset.part == part).sum()), "image") for part in parts)
        raise UserError(
            f"This dataset needs {counted(len(parts), 'feature file')}, one for each of its "
            f"annotation files in order ({sizes}), not {len(paths)}."
        )
    arrays = [_open(Path(path)) for path in paths]
    if len({array.shape[1] for array in arrays}) > 1:
        pairs = zip(paths, arrays, strict=True)
        widths = ", ".join(f"{array.shape[1]:,} in {path}" for path, array in pairs)
        raise UserError(
            f"The files have different numbers of columns ({widths}). "
            "Extract all of them with the same backbone."
        )

    half = all(array.dtype.kind == "f" and array.itemsize == 2 for array in arrays)
    features = np.zeros((len(dataset), arrays[0].shape[1]), np.float16 if half else np.float32)
    for part, path, array in zip(parts, paths, arrays, strict=True):
        rows = _rows(dataset, part, row_order)
        if len(rows) != len(array):
            raise UserError(
                f"{path} has {counted(len(array), 'row')}, but row order {row_order!r} needs "
                f"{len(rows):,}: {_MEANINGS[row_order]}. {_hint(dataset, part, len(array))}"
            )
        for start in range(0, len(rows), _BLOCK):
            with np.errstate(over="ignore"):
                block = array[start : start + _BLOCK].astype(features.dtype)
            if len(bad := np.flatnonzero(~np.isfinite(block).all(axis=1))):
                kind = "NaN" if np.isnan(block[bad[0]]).any() else "an infinite or huge value"
                raise UserError(
                    f"{path} has {kind} in row {start + bad[0]:,} (counted from 0), the image "
                    f"{dataset.file_names[rows[start + bad[0]]]}. Extract its features again."
                )
            features[rows[start : start + _BLOCK]] = block
    return features


def part_titles(dataset: Dataset) -> list[str]:
    """For each annotation file or subset, in the order in which feature files are given."""
    parts, sizes = np.unique(dataset.part, return_counts=True)
    names = {1: ["All"], 2: ["Training", "Test"], 3: ["Training", "Validation", "Test"]}
    titles = names.get(len(parts), [])
    if dataset.part[dataset.splits.train].min(initial=len(parts)) == len(parts) - 1 > 0:
        pilot = ["Pilot"] if len(parts) == 2 else [f"Pilot's part {n + 1}," for n in parts[:-1]]
        titles = [*pilot, "Single-positive"]
    return [f"{title} images ({size:,})" for title, size in zip(titles, sizes, strict=True)]


def _rows(dataset: Dataset, part: int, row_order: RowOrder) -> Ints:
    if row_order == "cole":
        return cole_order(dataset, part)
    return np.flatnonzero(dataset.part == part)


def _hint(dataset: Dataset, part: int, count: int) -> str:
    orders = get_args(RowOrder)
    for order in orders:
        if len(_rows(dataset, part, order)) == count:
            return f"That count fits row order {order!r}: {_MEANINGS[order]}."
    for other in np.unique(dataset.part):
        if any(len(_rows(dataset, other, order)) == count for order in orders):
            return "That count fits another of the dataset's files: give the training file first."
    return "Check that these are the features of this dataset's images."


def _open(path: Path) -> Array:
    array = open_array(path)
    if array.dtype.kind not in "fiub":
        raise UserError(f"{path} holds values of type {array.dtype}. Save real numbers.")
    # Pooled outputs are often saved as (n, D, 1, 1) or (n, 1, D).
    if array.ndim < 2 or not array.size or array[0].size != max(array.shape[1:]):
        raise UserError(
            f"{path} has the shape {array.shape}, and features need (images, dimensions). "
            "Save one pooled vector for each image."
        )
    return array.reshape(len(array), -1)
