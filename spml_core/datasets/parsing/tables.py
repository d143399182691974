"""Tables as spreadsheets and scripts save them: any delimiter, titles, gaps and letter case."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from spml_core.arrays import Floats
from spml_core.datasets.parsing.json_files import read_json
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.parsing.numbers import AmbiguousNumber, parse_numbers
from spml_core.datasets.parsing.values import as_text
from spml_core.errors import UserError

# What columns are called, as `key` spells it, likeliest first.
FILE = "filename file imagefilename imagefile imagename imgname imagepath imgpath filepath path"
FILE += " image img photo picture fname"
IMAGE_ID = "imid imageid imgid cocoid imageindex id"
CLASS = "class classname label labelname category categoryname object tag"
CLASS_LIST = "labels classes tags categories objects classnames findinglabels"
CLASS_ID = "categoryid catid classid labelid"

HEADER_WITHIN = 50  # rows
_DELIMITERS = ",;\t|"
_DEFUSED = re.compile(r"'[=+\-@\t\r]")  # see text.to_csv
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt):?", re.IGNORECASE)

IsHeader = Callable[["Table"], bool]


@dataclass
class Table:
    name: str
    header: list[str]
    rows: list[list[str]]  # each as long as the header
    lines: list[int]  # of the rows in the file
    delimiter: str = ","

    @cached_property
    def keys(self) -> list[str]:
        return [key(title) for title in self.header]

    def find(self, *spellings: str) -> int | None:
        """The column with the first of these space-separated names."""
        wanted = next((name for name in " ".join(spellings).split() if name in self.keys), None)
        return None if wanted is None else self.keys.index(wanted)

    def has(self, *spellings: str) -> bool:
        return self.find(*spellings) is not None

    def texts(self, *spellings: str) -> list[str]:
        """A column's cells; blanks if there is no such column."""
        column = self.find(*spellings)
        if column is not None and self.keys.count(self.keys[column]) > 1:
            twins = [place for place, name in enumerate(self.keys) if name == self.keys[column]]
            if any(row[twin] != row[column] for row in self.rows for twin in twins):
                raise UserError(
                    f"{self.name} has several columns called {self.header[column]!r}. Keep one."
                )
        return ["" if column is None else row[column] for row in self.rows]

    def numbers(self, *columns: str) -> Floats:
        """(rows, columns), with NaN where a cell holds no number."""
        cells = [cell for spellings in columns for cell in self.texts(spellings)]
        try:
            numbers = parse_numbers(cells, self.delimiter, chain.from_iterable(self.rows))
        except AmbiguousNumber as error:
            raise UserError(
                f"{self.where(cells.index(str(error)) % len(self.rows))}: '{error}' could have "
                "a decimal mark or a thousands separator. Save numbers without separators."
            ) from error
        return numbers.reshape(len(columns), len(self.rows)).T

    def where(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}"

    def only(self, rows: Sequence[int]) -> "Table":
        kept, lines = [self.rows[row] for row in rows], [self.lines[row] for row in rows]
        return Table(self.name, self.header, kept, lines, self.delimiter)

    def without(self, loader: Loader, skip: Sequence[object], why: str) -> "Table":
        """Leave out the rows for which `skip` is true, and report them."""
        lines = [f"line {line}" for line, out in zip(self.lines, skip, strict=True) if out]
        loader.count(lines, "row", f"of {self.name} skipped ({why})")
        return self.only([row for row, out in enumerate(skip) if not out]) if lines else self


def key(title: str) -> str:
    """'Image ID' and 'image_id' are 'imageid'; 'x min (px)' is 'xmin'."""
    return re.sub(r"\(.*?\)|\[.*?\]|[\W_]", "", title.casefold())


def find_header(text: str, is_header: IsHeader) -> Table | None:
    """The widest of the first rows that passes for the header, as a table without rows."""
    found: list[Table] = []
    for delimiter in _DELIMITERS:
        reader = _reader(text[:1_000_000], delimiter)
        with suppress(csv.Error):
            for cells in islice(reader, HEADER_WITHIN):
                table = Table("", _cleaned(cells), [], [reader.line_num], delimiter)
                if sum(map(bool, table.header)) > 1 and is_header(table):
                    found.append(table)
    known = set(f"{FILE} {IMAGE_ID} {CLASS} {CLASS_LIST}".split())
    return max(
        found, key=lambda t: (sum(map(bool, t.header)), len(known & {*t.keys})), default=None
    )


def read_table(
    loader: Loader,
    path: Path,
    is_header: IsHeader,
    expected: str,
    records_of: Callable[[Any], list[Any]] | None = None,
) -> Table:
    """`expected` names the columns, for the message that a file without them gets.

    With `records_of`, the file may be JSON, from which that takes the records.
    """
    if records_of and loader.head(path, 256).startswith(("[", "{")):
        items = records_of(read_json(loader, path))
        table = _of_records(path.name, [item for item in items if isinstance(item, dict)])
        if not is_header(table):
            raise UserError(f"{path.name} is the wrong kind of file: it needs {expected}.")
        loader.count(len(items) - len(table.rows), "item", f"of {path.name} skipped (no record)")
        return table
    if not (head := find_header(text := loader.read_text(path), is_header)):
        first = text.strip()[:80].partition("\n")[0]
        raise UserError(
            f"{path.name} has no header row with the expected columns (it starts {first!r}). "
            f"Name the columns in its first row: {expected}."
        )
    table = Table(path.name, head.header, [], [], head.delimiter)
    width, reader, start = len(head.header), _reader(text, head.delimiter), 1
    try:
        for cells in reader:
            line, start = start, reader.line_num + 1
            if reader.line_num <= head.lines[0] or not any(row := _cleaned(cells)):
                continue
            if any(row[width:]) and not row[0].startswith("#"):
                raise UserError(
                    f"{path.name}, line {line}, has {len(row)} cells under a header of {width}. "
                    f"Put quotes round cells that hold {head.delimiter!r}."
                )
            if reader.line_num > line and _swallows_rows(row, head):
                raise _open_quote(path, line)
            table.rows.append(row[:width] + [""] * (width - len(row)))
            table.lines.append(line)
    except csv.Error as error:
        raise _open_quote(path, start) from error
    table = table.without(loader, [_is_remark(table, row) for row in table.rows], "not data")
    if not table.rows:
        raise UserError(f"{path.name} has a header and no rows. Export it again.")
    return table


def _of_records(name: str, records: Sequence[dict[str, Any]]) -> Table:
    """JSON records as a table, whose lines are the records' numbers."""
    header = list(dict.fromkeys(field for record in records for field in record))
    rows = [[as_text(record.get(field)) for field in header] for record in records]
    return Table(name, header, rows, list(range(1, len(rows) + 1)))


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def _cleaned(cells: list[str]) -> list[str]:
    return [as_text(cell[1:] if _DEFUSED.match(cell) else cell) for cell in cells]


def _is_remark(table: Table, row: list[str]) -> bool:
    """The header again, a comment, or a spreadsheet's total."""
    first = next(cell for cell in row if cell)
    if first.startswith("# ") or _TOTAL.fullmatch(first):
        return first.startswith("#") or row is table.rows[-1]
    return row[-1].casefold() == table.header[-1].casefold() and list(map(key, row)) == table.keys


def _swallows_rows(row: list[str], head: Table) -> bool:
    """Whether the later lines of a cell all look like rows of the table."""
    later = [line for cell in row for line in cell.split("\n")[1:] if line]
    return bool(later) and all(line.count(head.delimiter) == len(head.header) - 1 for line in later)


def _open_quote(path: Path, line: int) -> UserError:
    return UserError(
        f"{path.name}, line {line}, opens a quote that is not closed, which swallows the rows "
        "after it. Close the quote, or remove it."
    )
