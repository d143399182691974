"""What tables of boxes and tables of labels share: a row names an image, and maybe its subset."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from spml_core.arrays import Ints
from spml_core.datasets.formats.other_tools import refuse_other_tool
from spml_core.datasets.formats.part import Part, Source, numbered, rows_by_subset
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.parsing.tables import (
    FILE,
    IMAGE_ID,
    IsHeader,
    Table,
    find_header,
    read_table,
)
from spml_core.datasets.parsing.values import as_id, ids_from_names, subset_named
from spml_core.datasets.photos import SUFFIXES
from spml_core.errors import UserError

SUBSET = "split subset set partition"
EXPECTED = (
    "filename, class, xmin, ymin, xmax, ymax for boxes; "
    "filename and labels, or filename and a 0/1 column for each class, for labels alone"
)


def find_tables(source: Source, is_header: IsHeader) -> list[Path]:
    files = source.files(".csv", ".tsv") if source.path.is_dir() else [source.path]
    return [file for file in files if find_header(source.loader.head(file), is_header)]


def read_tables(
    source: Source, files: list[Path], is_header: IsHeader
) -> Iterator[tuple[Table, Path, str | None]]:
    """Each file's rows that name an image, with its folder and its subset."""
    for subset, file in source.one_file_per_subset(files).items():
        table = read_table(source.loader, file, is_header, EXPECTED)
        table.name = source.name_of(file)
        refuse_other_tool(file, set(table.keys))
        yield with_images(source.loader, table), file.parent, subset


def with_images(loader: Loader, table: Table) -> Table:
    """Leave out rows without an image, and notes written under the table."""
    names = table.texts(FILE, IMAGE_ID)
    is_photo = [name.lower().endswith(SUFFIXES) for name in names]
    mostly_photos = 2 * sum(is_photo) > len(names)
    skip = [
        not name or (sum(map(bool, row)) == 1 and not photo and (mostly_photos or " " in name))
        for name, photo, row in zip(names, is_photo, table.rows, strict=True)
    ]
    if all(skip):
        raise UserError(f"No row of {table.name} names an image. Fill in its file names.")
    return table.without(loader, skip, "no image is named")


def images_of(table: Table) -> tuple[list[str], list[str], Ints]:
    """The images' ids and file names, and the image of each row."""
    file_names, image = numbered(table.texts(FILE, IMAGE_ID))
    # A plain `id` beside a file name may number the rows and not the images.
    pairs = set(zip(image.tolist(), map(as_id, table.texts(IMAGE_ID)), strict=True))
    ids = [image_id for _, image_id in sorted(pairs)]
    is_id = table.has(FILE) and all(ids) and len(set(ids)) == len(ids) == len(file_names)
    return ids if is_id else ids_from_names(file_names), file_names, image


def by_subset_column(loader: Loader, table: Table, image: Ints, whole: Part) -> list[Part]:
    """Divide a table's part as its `split` column says, if it has one."""
    cells = table.texts(SUBSET)
    named = {cell: subset_named(cell) for cell in set(cells)}
    if not any(named.values()):
        return [whole]
    others = sorted(repr(cell) for cell, subset in named.items() if not subset)
    loader.count(others, "unknown subset name", f"in {table.name} taken as train")
    subsets: dict[int, str | None] = {}
    for row, (place, cell) in enumerate(zip(image.tolist(), cells, strict=True)):
        if subsets.setdefault(place, named[cell]) != named[cell]:
            raise UserError(
                f"{table.where(row)}, puts {whole.file_names[place]} in a second subset. "
                "Give each image one."
            )
    groups = rows_by_subset([subsets[place] for place in range(len(subsets))])
    return [_only(whole, subset, rows) for subset, rows in groups.items()]


def _only(part: Part, subset: str | None, rows: list[int]) -> Part:
    kept = np.isin(part.image, rows)
    return replace(
        part,
        name=f"{part.name} ({subset})",
        subset=subset,
        image_ids=[part.image_ids[row] for row in rows],
        file_names=[part.file_names[row] for row in rows],
        sizes=part.sizes[rows],
        photos=[],
        image=np.searchsorted(rows, part.image[kept]),
        label=part.label[kept],
        xywh=None if part.xywh is None else part.xywh[kept],
    )
