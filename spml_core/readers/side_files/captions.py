"""Captions, from COCO's caption files or from a table of image and caption."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spml_core.datasets.dataset import Captions, Dataset
from spml_core.errors import UserError
from spml_core.readers.parsing.json_files import flat_records
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.tables import IMAGE, read_table, with_columns
from spml_core.readers.parsing.values import as_id
from spml_core.readers.side_files.matching import ImageFinder
from spml_core.text import listed

_CAPTION = "caption captions sentence text comment description"
_HEADER = with_columns(IMAGE, _CAPTION)


def read_captions(loader: Loader, paths: Sequence[Path], dataset: Dataset) -> Captions:
    finder, rows, texts = ImageFinder(dataset), [], []
    for path in dict.fromkeys(paths):
        table = read_table(loader, path, _HEADER, "image_id and caption", _records)
        table = table.without(loader, [not text for text in table.texts(_CAPTION)], "no caption")
        rows.append(finder.rows(loader, table, "caption"))
        texts += table.texts(_CAPTION)
    image = np.concatenate(rows)
    order = np.argsort(image, kind="stable")[np.count_nonzero(image < 0) :]
    if not len(order):
        raise UserError(
            f"No caption in {listed([path.name for path in paths])} belongs to an image of this "
            "dataset. Choose the captions of these images, with their file names or ids."
        )
    return Captions(image[order], tuple(texts[index] for index in order))


def _records(document: Any) -> list[Any]:
    """COCO's ids are the caption file's own, so each caption is given its image's file name."""
    if not (isinstance(document, dict) and "annotations" in document):
        return flat_records(document)
    images = [image for image in flat_records(document.get("images")) if isinstance(image, dict)]
    names = {as_id(image.get("id")): image.get("file_name") for image in images}
    records = flat_records(document["annotations"])
    if not any(isinstance(record, dict) and "caption" in record for record in records):
        return []
    return [
        {
            "image_id": record.get("image_id"),
            "file_name": names.get(as_id(record.get("image_id"))),
            "caption": record.get("caption"),
        }
        if isinstance(record, dict)
        else record
        for record in records
    ]
