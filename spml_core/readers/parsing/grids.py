"""A file as rows of text cells, before any row is taken for the header."""

import csv
import io
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import msgspec
import numpy as np
import pandas as pd

from spml_core.arrays import Array, Ints
from spml_core.errors import UserError
from spml_core.readers import limits
from spml_core.readers.parsing.json_files import flat_records, read_json
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.values import as_text

WORKBOOKS = (".xlsx", ".xlsm")
SAMPLE_ROWS = 200
_DELIMITERS = ",;\t| "
_DEFUSED = re.compile(r"'[=+\-@\t\r]")  # see text.to_csv
_JSON = re.compile(r'\{|\[\s*([\[{\]"]|null)')

RecordsOf = Callable[[Any], list[Any]]


@dataclass(frozen=True)
class Grid:
    """The rows that are not empty, padded to the widest."""

    cells: Array
    lines: Ints  # where each row starts in the file
    widths: Ints  # of each row as it was written
    delimiter: str = ""  # none in a workbook or JSON
    keyed: bool = False  # JSON, whose keys are the first row


Way = Callable[[int | None], Grid]  # one way to read a file: so many of its rows, or all


def ways_to_read(loader: Loader, path: Path, records_of: RecordsOf = flat_records) -> list[Way]:
    """One for each delimiter, or each sheet of a workbook. `records_of` takes JSON apart."""
    if path.suffix.lower() in WORKBOOKS:
        return [partial(_of_sheet, sheet) for sheet in _sheets(loader, path)]
    head = loader.head(path, 256)
    if _JSON.match(head) or (".json" in path.name.lower() and "{" in head):
        items = records_of(read_json(loader, path))
        records = [item for item in items if isinstance(item, dict)]
        loader.count(len(items) - len(records), "item", f"of {path.name} skipped (no record)")
        return [partial(of_records, records)]
    return ways_to_split(path.name, loader.read_text(path))


def ways_to_split(name: str, text: str) -> list[Way]:
    text = text.replace("\xa0", " ")
    return [partial(_of_text, name, text, delimiter) for delimiter in _DELIMITERS]


def of_records(records: list[dict[str, Any]], most: int | None = None) -> Grid:
    keys = list(dict.fromkeys(key for record in records for key in record))
    cells = keys + [_cell(record.get(key)) for record in records[:most] for key in keys]
    rows = 1 + len(records[:most])
    return _grid(cells, np.arange(rows), np.full(rows, len(keys)), keyed=True)


def open_quote(where: str) -> UserError:
    return UserError(
        f"{where}, opens a quote that is not closed, which swallows the rows after it. "
        "Close the quote, or remove it."
    )


def _of_text(name: str, text: str, delimiter: str, most: int | None) -> Grid:
    file = io.StringIO(text[: 10_000 * most] if most else text)
    reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    cells, ends, widths = [], [0], []
    try:
        for row in islice(reader, most):
            cells += row
            ends.append(reader.line_num)
            widths.append(len(row))
    except csv.Error as error:
        if not most:
            raise open_quote(f"{name}, line {ends[-1] + 1}") from error
    return _grid(cells, np.array(ends[:-1], int) + 1, np.array(widths, int), delimiter)


def _sheets(loader: Loader, path: Path) -> list[pd.DataFrame]:
    """Sheets that start alike are one table, with a last column that names the sheet."""
    data, found = io.BytesIO(loader.read_bytes(path)), None
    with suppress(Exception):  # openpyxl raises whatever it meets in a damaged file
        size = sum(member.file_size for member in ZipFile(data).infolist())
        if size <= min(limits.FILE_BYTES, limits.most_unpacked(path.stat().st_size)):
            found = pd.read_excel(data, None, header=None, dtype=object, na_filter=False)
    if found is None:
        raise UserError(f"{path.name} is damaged, locked or too large. Save the sheet as CSV.")
    alike: dict[tuple[Any, ...], dict[str, pd.DataFrame]] = {}
    for name, sheet in found.items():
        if not sheet.empty:
            alike.setdefault(tuple(sheet.iloc[0]), {})[name] = sheet
    if len(alike) > 1:
        loader.note(f"Of the differing sheets of {path.name}, only the one that fits best is read.")
    for group in (group for group in alike.values() if len(group) > 1):
        for name, sheet in group.items():
            header = (sheet != "").sum(axis=1).idxmax()
            sheet["sheet"] = np.select(
                [sheet.index == header, sheet.index > header], ["sheet", name], ""
            )
    return [pd.concat(group.values()) for group in alike.values()]


def _of_sheet(sheet: pd.DataFrame, most: int | None) -> Grid:
    sheet = sheet.iloc[:most]
    cells = list(map(_cell, sheet.to_numpy(object).flat))
    return _grid(cells, sheet.index.to_numpy() + 1, np.full(len(sheet), sheet.shape[1]))


def _cell(value: object) -> str:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    return "" if value is None else str(value)


def _tidied(cell: str) -> str:
    return as_text(cell[1:] if _DEFUSED.match(cell) else cell)


def _grid(
    cells: list[str], lines: Ints, widths: Ints, delimiter: str = "", keyed: bool = False
) -> Grid:
    """`cells` runs through the rows. Each distinct one is tidied once."""
    codes, distinct = pd.factorize(np.array(cells, object))
    is_plain = (text := "".join(distinct)).isascii() and "'" not in text
    tidy = np.array([*map(str.strip if is_plain else _tidied, distinct), ""], object)
    places = np.full((len(widths), max(1, widths.max(initial=0))), len(distinct), np.int32)
    places[np.arange(places.shape[1]) < widths[:, None]] = codes
    kept = (tidy != "")[places].any(axis=1)
    return Grid(tidy[places[kept]], lines[kept], widths[kept], delimiter, keyed)
