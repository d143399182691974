"""A CSV of labels without boxes: a list of classes for each image, or a 0/1 column for each."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np

from spml_core.datasets.formats import box_table
from spml_core.datasets.formats.image_table import (
    EXPECTED,
    SUBSET,
    by_subset_column,
    find_tables,
    images_of,
    read_tables,
)
from spml_core.datasets.formats.part import Part, Source, numbered
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.parsing.tables import CLASS, CLASS_ID, CLASS_LIST, FILE, IMAGE_ID, Table
from spml_core.datasets.parsing.values import as_id, as_number
from spml_core.errors import UserError

_NUMBERED = re.compile(r"(label|class|tag|category)\d+")
_PRESENT = {"1", "true", "yes", "y", "x", "✓", "wahr", "ja", "vrai", "oui"}
_ABSENT = {"0", "false", "no", "n", "falsch", "nein", "faux", "non"}
_BLANK = {"", "-", "na", "n/a", "nan", "null", "none", "#n/a"}
_NO_CLASS = {"", "nan", "null", "n/a", "#n/a"}

Labels = tuple[list[str], list[tuple[int, str]]]  # the classes, and each label's row and class


def is_header(table: Table) -> bool:
    return table.has(FILE, IMAGE_ID) and not table.has("caption")


def find(source: Source) -> list[Path]:
    """A file that was named itself and is nothing else ends here, to be told what it lacks."""
    if not source.path.is_dir():
        return [source.path]
    return find_tables(source, lambda table: is_header(table) and not box_table.is_header(table))


def read(source: Source, files: list[Path]) -> list[Part]:
    tables = read_tables(source, files, is_header)
    return [part for found in tables for part in _parts(source.loader, *found)]


def _parts(loader: Loader, table: Table, folder: Path, subset: str | None) -> list[Part]:
    image_ids, file_names, image = images_of(table)
    columns = [place for place, name in enumerate(table.keys) if _NUMBERED.fullmatch(name)]
    if (column := table.find(CLASS_LIST, CLASS, CLASS_ID)) is not None:
        columns.append(column)
    marks = {_mark(row[column]) for row in table.rows for column in columns}
    # A class may be called `tag` or `class 1`, so marks under such a name are marks.
    only_marks = marks <= _PRESENT | _ABSENT | _BLANK and (len(table.header) > 2 or not columns)
    if only_marks:
        classes, pairs = _from_marks(loader, table)
    else:
        classes, pairs = _from_lists(loader, table, columns)
    if len(image) > len(image_ids) and (only_marks or table.has(CLASS_LIST)):
        loader.count(
            len(image) - len(image_ids),
            "row",
            f"of {table.name} merged with another of the same image",
        )
    place = {name: index for index, name in enumerate(classes)}
    whole = Part(
        *(table.name, folder, subset, classes, image_ids, file_names),
        image=image[[row for row, _ in pairs]],
        label=np.array([place[name] for _, name in pairs]),
        declared=only_marks,
    )
    return by_subset_column(loader, table, image, whole)


@lru_cache(maxsize=1024)
def _mark(cell: str) -> str:
    number = as_number(unicodedata.normalize("NFKC", cell))
    return str(int(number)) if number in (-1, 0, 1) else cell.casefold()


def _other_columns(table: Table) -> list[int]:
    """The columns that do not say which image a row is, or which subset."""
    taken = {
        table.find(FILE),
        table.find(IMAGE_ID),
        table.find(SUBSET),
        table.find("unnamed0 index"),
    }
    return [column for column, name in enumerate(table.header) if name and column not in taken]


def _from_lists(loader: Loader, table: Table, columns: list[int]) -> Labels:
    unread = [table.header[column] for column in _other_columns(table) if column not in columns]
    loader.count(unread, "column", f"of {table.name} ignored, as it was read as labels alone")
    cells = [(row, cells[column]) for row, cells in enumerate(table.rows) for column in columns]
    distinct = {cell for _, cell in cells}
    separator = _separator(loader, table, distinct)
    names = {cell: _names(cell, separator) for cell in distinct}
    pairs = [(row, name) for row, cell in cells for name in names[cell]]
    return numbered([name for _, name in pairs])[0], pairs


def _separator(loader: Loader, table: Table, cells: set[str]) -> str | None:
    """Spaces separate classes only if the same words come in different company."""
    for mark in "|;\n,":
        if any(mark in cell for cell in cells):
            return mark
    phrases = [cell.split() for cell in cells if " " in cell]
    company = Counter(word for cell in cells for word in set(cell.split()))
    words = {word for phrase in phrases for word in phrase}
    if 2 * sum(company[word] > 1 for word in words) <= len(words):
        return None
    if not table.has(CLASS_LIST):
        loader.note(
            f"Each cell of {table.name} was read as one class, spaces and all. "
            "If they are lists, call the column 'labels'."
        )
        return None
    loader.note(f"Spaces were taken to separate the classes in {table.name}.")
    return " "


def _names(cell: str, separator: str | None) -> list[str]:
    if cell.startswith(("[", "{")) and cell.endswith(("]", "}")):  # as Python prints a list
        quoted = re.findall(r"'([^']*)'|\"([^\"]*)\"", cell)
        names = ["".join(pair) for pair in quoted] or cell[1:-1].split(separator or ",")
    else:
        names = cell.split(separator) if separator else [cell]
    return [name for name in map(as_id, names) if name.casefold() not in _NO_CLASS]


def _from_marks(loader: Loader, table: Table) -> Labels:
    classes, pairs, ignored, blanks = [], [], [], 0
    for column in _other_columns(table):
        name = table.header[column]
        marks = [_mark(row[column]) for row in table.rows]
        seen = set(marks)
        absent = _ABSENT if seen & _ABSENT else {"-1"}  # beside 0, -1 would mean 'unsure'
        odd = [
            row
            for row, mark in enumerate(marks)
            if mark not in _PRESENT and mark not in absent and mark not in _BLANK
        ]
        filled = sum(mark not in _BLANK for mark in marks)
        if 2 * len(odd) > filled and "-1" not in seen:
            ignored.append(name)
            continue
        if odd:
            raise UserError(
                f"{table.where(odd[0])}, has {table.rows[odd[0]][column]!r} under {name!r}, which "
                "is neither present nor absent. Write 1 or 0, or remove the column."
            )
        blanks += len(marks) - filled if seen & absent else 0
        classes.append(name)
        pairs += [(row, name) for row, mark in enumerate(marks) if mark in _PRESENT]
    if not classes:
        raise UserError(
            f"{table.name} has no column of classes: it has {', '.join(table.header)}. "
            f"It needs {EXPECTED}."
        )
    twice = [name for name, count in Counter(classes).items() if count > 1]
    loader.count(twice, "class", f"with several columns in {table.name} merged")
    loader.count(ignored, "column", f"of {table.name} ignored (not 0/1)")
    loader.count(blanks, "empty cell", f"in {table.name} read as absent")
    return list(dict.fromkeys(classes)), pairs
