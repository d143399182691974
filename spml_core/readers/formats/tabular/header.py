"""The delimiter and the header of a table whose headings could be anything, or missing."""

import re

import numpy as np

from spml_core.arrays import Bools
from spml_core.errors import UserError
from spml_core.readers.parsing.grids import SAMPLE_ROWS, Grid, Way
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.tables import (
    IMAGE,
    Table,
    find_header,
    header_of,
    key,
    table_of,
)
from spml_core.readers.parsing.values import is_photo_name


def names_images(table: Table) -> bool:
    return table.has(IMAGE)


def photo_cells(grid: Grid) -> Bools:
    """The cells that name a photograph and have company in their row."""
    filled = grid.cells != ""
    named = np.array(list(map(is_photo_name, grid.cells.flat)), bool).reshape(filled.shape)
    return np.asarray(named & (filled.sum(axis=1, keepdims=True) > 1))


def read_by_values(loader: Loader, name: str, ways: list[Way]) -> Table:
    way = max(ways, key=_fit, default=None)
    if way is None or not ((sample := way(SAMPLE_ROWS)).cells != "").sum(axis=1).max(initial=0) > 1:
        raise UserError(f"{name} has no row with an image and its labels. Choose another file.")
    row, start = _header_row(way, sample)
    grid = way(None)
    filled = np.flatnonzero((grid.cells[start:] != "").any(axis=0))
    width = int(filled.max(initial=0)) + 1
    header = [] if row is None else header_of(grid, row)
    if grid.delimiter == " ":
        header = [heading for heading in header if heading not in ("", "#")]
        if len(header) > width > 2:
            raise UserError(
                f"{name} has {len(header)} words in its header, over rows of {width}. "
                "Put quotes round the headings that hold spaces."
            )
    if len(header) == width - 1 and _lacks_first_heading(sample, header, start):
        header = ["", *header]
    elif len(header) in (0, 2) or grid.delimiter == " ":  # a list of labels may run on
        header += [""] * (width - len(header))
    return table_of(loader, name, grid, header, start)


def _fit(way: Way) -> tuple[int, ...]:
    """A delimiter fits if it sets file names apart, or known headings, or cuts most rows."""
    grid = way(SAMPLE_ROWS)
    cut = int(((grid.cells != "").sum(axis=1) > 1).sum())
    is_usual = grid.delimiter != " " and 2 * cut > len(grid.cells)
    photos = int(photo_cells(grid).any(axis=1).sum())
    has_header = grid.delimiter != " " and bool(find_header([way], names_images))
    return (
        round(2 * photos / max(len(grid.cells), 1) + 0.49 * bool(photos)),
        has_header,
        is_usual,
        photos,
        cut,
    )


def _header_row(way: Way, grid: Grid) -> tuple[int | None, int]:
    """The header's row, if there is one, and the first row of data."""
    if grid.keyed:
        return 0, 1
    filled, photos = (grid.cells != "").sum(axis=1), photo_cells(grid)
    in_column = photos[:, photos.sum(axis=0).argmax()]
    first = int(in_column.argmax()) if 4 * in_column.sum() > len(filled) else None
    known = find_header([way], names_images)
    if known and (first is None or known[1] < first):
        return known[1], known[1] + 1
    width = max(2, int(np.median(filled[first:])) - 1)
    if first is not None:
        above = np.flatnonzero(filled[:first] >= width)
        return (int(above[-1]), int(above[-1]) + 1) if len(above) else (None, first)
    row = int((filled >= width).argmax())
    return (None, row) if _is_data(grid, row) else (row, row + 1)


def _is_data(grid: Grid, row: int) -> bool:
    """Whether its first cell is numbered like those below it, or one of its cells recurs."""
    cells, below = grid.cells[row], grid.cells[row + 1 :]
    shapes = [re.sub(r"\d+", "0", cell) for cell in grid.cells[row : row + 2, 0]]
    alike = "0" in shapes[0] and len(set(shapes)) == 1
    return alike or bool(((below == cells) & (cells != "")).any(axis=0).sum() > len(cells) / 3)


def _lacks_first_heading(grid: Grid, header: list[str], start: int) -> bool:
    """As in CelebA's list and R's tables, where the headings begin above the second column."""
    is_longer = (grid.widths[start:] > len(header)).sum() > 0.9 * len(grid.widths[start:])
    return bool(header and is_longer) and key(header[0]) not in IMAGE.split()
