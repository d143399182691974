"""What tables of boxes and tables of labels share: a row names an image."""

import re

import numpy as np

from spml_core.arrays import Ints
from spml_core.errors import UserError
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.tables import IMAGE, IMAGE_ID, Table
from spml_core.readers.parsing.values import as_id, ids_from_names, is_photo_name

_SEVERAL = re.compile(r"(?i)\.(jpe?g|png)[\s,;|]+\S+\.(jpe?g|png)$")
EXPECTED = (
    "filename, class, xmin, ymin, xmax, ymax for boxes; "
    "filename and labels, or filename and a 0/1 column for each class, for labels alone"
)


def image_column(table: Table) -> int:
    """By its heading, in a table that was accepted for having one."""
    table.refuse_repeated(column := table.find(IMAGE) or 0)
    return column


def with_images(loader: Loader, table: Table, column: int) -> Table:
    """Leave out rows without an image, and notes written under the table."""
    names = table.rows[:, column]
    sample = names[:: len(names) // 1000 + 1]
    mostly_photos = 2 * sum(map(is_photo_name, sample)) > len(sample)
    if 4 * len(several := list(filter(_SEVERAL.search, sample))) > len(sample):
        raise UserError(
            f"{table.name} has several images in a cell ({several[0]}). Give each a row."
        )
    skip = names == ""
    for row in np.flatnonzero((table.rows != "").sum(axis=1) == 1):
        skip[row] |= not is_photo_name(names[row]) and (mostly_photos or " " in names[row])
    if skip.all():
        raise UserError(f"No row of {table.name} names an image. Fill in its file names.")
    return table.without(loader, skip, "no image is named")


def images_of(table: Table, column: int) -> tuple[list[str], list[str], Ints]:
    """The images' ids and file names, and the image of each row."""
    names = table.columns[column]
    if (place := table.find(IMAGE_ID)) not in (None, column):
        # A plain `id` beside a file name may number the rows and not the images.
        pairs = set(zip(names.codes.tolist(), map(as_id, table.rows[:, place]), strict=True))
        ids = [image_id for _, image_id in sorted(pairs)]
        if all(ids) and len(set(ids)) == len(ids) == len(names.values):
            return ids, names.values, names.codes
    return ids_from_names(names.values), names.values, names.codes
