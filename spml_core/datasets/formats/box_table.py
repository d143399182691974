"""A CSV of boxes, one to a row. The columns' names say what the four numbers are."""

import re
from pathlib import Path

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.datasets.formats.image_table import (
    EXPECTED,
    by_subset_column,
    find_tables,
    images_of,
    read_tables,
)
from spml_core.datasets.formats.part import Part, Source, numbered
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.parsing.tables import CLASS, CLASS_ID, FILE, IMAGE_ID, Table
from spml_core.datasets.parsing.values import as_id, as_number
from spml_core.errors import UserError

_LEFT, _TOP = "xmin x1 left xtl minx bboxx bboxleft x0 x", "ymin y1 top ytl miny bboxy bboxtop y0 y"
_WIDTH, _HEIGHT = "bboxwidth boxwidth bboxw w width", "bboxheight boxheight bboxh h height"
LAYOUTS = {
    "from zero": ("x0", "y0", "x1", "y1"),
    "corners": (_LEFT, _TOP, "xmax x2 right xbr maxx", "ymax y2 bottom ybr maxy"),
    "centre": (
        "xcenter xcentre centerx centrex cx xc",
        "ycenter ycentre centery centrey cy yc",
        _WIDTH,
        _HEIGHT,
    ),
    "corner and size": (_LEFT, _TOP, _WIDTH, _HEIGHT),
}
_IN_ONE_CELL = "bbox box boundingbox"
_SIGNS = "xmin ymin xmax ymax x1 y1 x2 y2 xtl bboxx xcenter cx"


def is_header(table: Table) -> bool:
    """Also where a column is missing, so that such a table is never read as labels alone."""
    has_xy = table.has("x pixelx left") and table.has("y pixely top")
    return table.has(FILE, IMAGE_ID) and (table.has(_SIGNS, _IN_ONE_CELL) or has_xy)


def find(source: Source) -> list[Path]:
    files = find_tables(source, is_header)
    if source.path.is_dir():  # a folder may hold spotting clicks too
        return [file for file in files if not re.search("click|spotting", file.name.lower())]
    return files


def read(source: Source, files: list[Path]) -> list[Part]:
    tables = read_tables(source, files, is_header)
    return [part for found in tables for part in _parts(source.loader, *found)]


def _parts(loader: Loader, table: Table, folder: Path, subset: str | None) -> list[Part]:
    layout = next((name for name, columns in LAYOUTS.items() if all(map(table.has, columns))), None)
    if not (layout or table.has(_IN_ONE_CELL)) or not table.has(CLASS, "name", CLASS_ID):
        if not table.has(_SIGNS, _IN_ONE_CELL, _WIDTH):
            advice = "Give spotting clicks beside a dataset."
            raise UserError(f"{table.name} has points, not boxes. {advice}", command="--spotting")
        raise UserError(
            f"{table.name} lacks a column: it has {', '.join(filter(None, table.header))}. "
            f"It needs {EXPECTED}."
        )
    xywh = _boxes(loader, table, layout)
    names = [as_id(name) for name in table.texts(CLASS, "name", CLASS_ID)]
    named = np.array([bool(name) for name in names])
    nameless = np.flatnonzero(~named & ~np.isnan(xywh).all(axis=1))
    lines = [f"line {table.lines[row]}" for row in nameless]
    loader.count(lines, "box", f"without a class in {table.name} skipped")

    image_ids, file_names, image = images_of(table)
    classes, label = numbered([name for name in names if name])
    finite = xywh[np.isfinite(xywh).all(axis=1)]
    relative = (
        layout not in (None, "corner and size")
        and 0 < finite.max(initial=0) <= 1.001
        and bool((finite % 1).any())
    )
    if relative:
        loader.note(f"The boxes of {table.name} lie between 0 and 1, and were read as fractions.")
    whole = Part(
        *(table.name, folder, subset, classes, image_ids, file_names),
        *(image[named], label, xywh[named]),
        relative=relative,
        declared=False,
        sizes=_sizes(loader, table, xywh, image),
    )
    return by_subset_column(loader, table, image, whole)


def _boxes(loader: Loader, table: Table, layout: str | None) -> Floats:
    if layout is None:
        loader.note(f"The bbox column of {table.name} was read as x, y, width, height.")
        cells = [re.split(r"[\s,;]+", cell.strip("[]() ")) for cell in table.texts(_IN_ONE_CELL)]
        return np.array([list(map(as_number, c)) if len(c) == 4 else [np.nan] * 4 for c in cells])
    first, second = np.hsplit(table.numbers(*LAYOUTS[layout]), 2)
    if layout in ("corners", "from zero"):
        return np.hstack([first, second - first])
    return np.hstack([first - second / 2 if layout == "centre" else first, second])


def _sizes(loader: Loader, table: Table, xywh: Floats, image: Ints) -> Floats:
    """`width` and `height` are the image's, unless they turn out to be the boxes'."""
    columns = ["imagewidth imgwidth imgw", "imageheight imgheight imgh"]
    given = table.numbers(*(columns if table.has(columns[0]) else ["width", "height"]))
    sizes = np.zeros((image.max() + 1, 2))
    known = np.isfinite(given).all(axis=1)
    of_boxes = (np.abs(given - xywh[:, 2:]) <= 1).all(axis=1) | np.isnan(xywh).any(axis=1)
    if not table.has(columns[0]) and (of_boxes | ~known).all():
        return sizes
    sizes[image[known]] = given[known]
    doubtful = np.unique(image[known & (sizes[image] != given).any(axis=1)])
    loader.count(len(doubtful), "image", f"with several sizes in {table.name}, none of them used")
    sizes[doubtful] = 0
    return sizes
