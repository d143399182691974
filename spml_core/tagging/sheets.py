"""Sheets for annotators to fill in, as CSV files or as Excel workbooks with the photographs.

Each row ends with a code that names its photograph, so the sheet can be taken back whatever a
spreadsheet does to file names, and after the dataset has changed. `answer_files` reads them.
"""

import base64
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from spml_core.arrays import Ints
from spml_core.errors import UserError
from spml_core.readers.parsing.spreadsheets import as_safe_text
from spml_core.readers.parsing.values import is_photo_name, stem
from spml_core.tagging.pilot import full_label_table
from spml_core.text import to_csv
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

SUFFIXES = (".csv", ".xlsx")
CODE_COLUMN = "spml_id"
MOST_ROWS, MOST_COLUMNS = 10_000, 16_384  # of a workbook: 200 MB of pictures, and Excel's limit
PICTURE = 260, 180  # the width and height of a picture's cell, in pixels


class Code(NamedTuple):
    photo: int  # its lasting id
    version: int  # of the dataset, when the sheet was written


def photo_codes(store: Store, rows: Iterable[int]) -> list[str]:
    """Return a code such as `p17-v2-3fa9` for each row. The ending identifies the dataset."""
    ids = store.dataset.photo_ids
    return [f"p{ids[row]}-v{store.version}-{store.id[:4]}" for row in rows]


def read_code(store: Store, text: str) -> Code | None:
    """Return None for any text that is not one of this dataset's codes."""
    parts = re.fullmatch(rf"p(\d{{1,12}})-v(\d{{1,12}})-{store.id[:4]}", text, re.IGNORECASE)
    return Code(int(parts[1]), int(parts[2])) if parts else None


def pilot_sheet(store: Store, rows: Ints, suffix: str = ".csv") -> bytes:
    """Write a sheet with a row for each photograph and a column for each class.

    Parameters
    ----------
    store : the dataset.
    rows : the photographs to label fully.
    suffix : ".csv" or ".xlsx".

    Returns
    -------
    The file's content.

    Examples
    --------
    >>> content = pilot_sheet(store, choose_pilot(store).rows, ".xlsx")  # doctest: +SKIP
    """
    table = full_label_table(store, rows)
    first_class = 1 + (list(table.columns[1:2]) == ["image_id"])
    if suffix.lower() == ".xlsx":
        return _workbook(store, _identified(store, table, rows), rows, first_class, table.shape[1])
    table.columns = [*table.columns[:first_class], *map(as_safe_text, table.columns[first_class:])]
    return to_csv(_identified(store, table, rows)).encode()


def question_sheet(store: Store, table: pd.DataFrame, rows: Ints, suffix: str = ".csv") -> bytes:
    """Write a sheet with a row for each question.

    Parameters
    ----------
    store : the version of the dataset that `table` and `rows` refer to.
    table : has the columns `file_name`, `class` and `present`, and any others.
    rows : the photograph of each question.
    suffix : ".csv" or ".xlsx".

    Returns
    -------
    The file's content.

    Examples
    --------
    >>> content = question_sheet(store, asked.for_annotators(), asked.rows)  # doctest: +SKIP
    """
    table = _identified(store, table, rows)
    if suffix.lower() == ".xlsx":
        first = ["class", "present", "file_name"]  # next to the picture
        return _workbook(store, table[[*first, *table.columns.drop(first)]], rows, 1, 2)
    table["class"] = table["class"].map({n: as_safe_text(n) for n in table["class"].unique()})
    return to_csv(table).encode()


def _identified(store: Store, table: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """Add the codes, and give bare file names the suffix that makes a spreadsheet leave them."""
    dataset, (distinct, places) = store.dataset, np.unique(rows, return_inverse=True)

    def file_name(row: int) -> str:
        name, photo = dataset.file_names[row], dataset.photos[row]
        is_bare = not is_photo_name(name) and stem(photo) == stem(name)
        return name + Path(photo).suffix if is_bare else name

    table = table.reset_index(drop=True)
    names = pd.Index([file_name(row) for row in distinct])
    table.isetitem(list(table.columns).index("file_name"), names.array.take(places))
    codes = pd.Index(photo_codes(store, distinct))
    return pd.concat([table, pd.DataFrame({CODE_COLUMN: codes.take(places)})], axis=1)


def _workbook(store: Store, table: pd.DataFrame, rows: Ints, start: int, stop: int) -> bytes:
    """Put a picture before each row. The columns from `start` to `stop` take the answers."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    if len(table) > MOST_ROWS or table.shape[1] >= MOST_COLUMNS:
        raise UserError(
            f"A workbook with pictures takes up to {MOST_ROWS:,} rows and {MOST_COLUMNS:,} "
            f"columns, and this has {len(table):,} and {table.shape[1]:,}. Write a CSV instead."
        )
    book, bold, centred = (
        Workbook(),
        Font("Calibri", bold=True),
        Alignment(vertical="center", wrap_text=True),
    )
    sheet = book.active
    sheet.title, sheet.freeze_panes = "Answers", "B2"
    for line, values in enumerate([table.columns, *table.to_numpy(object)], 1):
        for column, value in enumerate(values, 2):
            cell = sheet.cell(line, column)
            cell.alignment = centred
            if not isinstance(value, str):
                cell.value = None if pd.isna(value) else value
            elif value:
                cell.value = ILLEGAL_CHARACTERS_RE.sub("", value)
                cell.data_type, cell.number_format = "s", "@"  # never a formula or a number
    for column, title in enumerate(table.columns):
        sheet.cell(1, column + 2).font = bold
        width = 24 if title == "file_name" else 18 if title in ("class", CODE_COLUMN) else 12
        sheet.column_dimensions[get_column_letter(column + 2)].width = width
    choices = DataValidation(type="list", formula1='"yes,no"', allow_blank=True)
    choices.add(f"{get_column_letter(start + 2)}2:{get_column_letter(stop + 1)}{len(table) + 1}")
    sheet.add_data_validation(choices)
    _add_pictures(sheet, store, rows.tolist())
    book.save(file := io.BytesIO())
    return file.getvalue()


def _add_pictures(sheet: Any, store: Store, rows: Sequence[int]) -> None:
    from openpyxl.drawing.image import Image
    from openpyxl.drawing.spreadsheet_drawing import AnchorMarker, TwoCellAnchor
    from openpyxl.utils.units import pixels_to_EMU, pixels_to_points

    from spml_core.pipeline.thumbnails import THUMBNAIL, shots

    (width, height), margin = PICTURE, 4
    sheet.column_dimensions["A"].width = width / 7  # counted in digits
    for line, shot in enumerate(shots(Workspace(store.database.home), store, rows, THUMBNAIL), 1):
        sheet.row_dimensions[line + 1].height = pixels_to_points(height)
        if shot.photo:
            picture = Image(io.BytesIO(base64.b64decode(shot.photo.partition(",")[2])))
            size = np.array([picture.width, picture.height])
            size = size * min((np.array(PICTURE) - 2 * margin) / size)
            # A picture that lies within one cell moves with its row when the sheet is sorted.
            corners = (map(pixels_to_EMU, xy) for xy in ((margin, margin), margin + size))
            markers = (AnchorMarker(0, x, line, y) for x, y in corners)
            picture.anchor = TwoCellAnchor("twoCell", *markers)
            sheet.add_image(picture)
