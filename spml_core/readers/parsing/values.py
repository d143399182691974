"""Normalising the ids, names, numbers and yes/no marks in users' files, however they are spelt."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

import numpy as np

from spml_core.arrays import Floats
from spml_core.readers.limits import SUFFIXES

_INVISIBLE = str.maketrans({"\xa0": " ", "\u3000": " ", "\u200b": "", "\ufeff": ""})
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_SUBSET = re.compile(
    r"(?<![a-z])(?:(train)(?:ing|val)?|(val)(?:id|idation)?|(test)(?:ing)?)(?![a-z])"
)


_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand, or one and a bit
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:([.,])\d{2,3})+(?:(?!\1)[.,]\d+)?")
_SPACED = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_OTHER_MARK = {".": ",", ",": "."}


EMPTY = "empty"  # the mark of an empty cell
PRESENT = {"1", "true", "yes", "y", "x", "present", "positive", "wahr", "ja", "vrai", "oui"}
PRESENT |= set("✓✔☑✅●+")
ABSENT = {"0", "false", "no", "n", "absent", "negative", "falsch", "nein", "faux", "non"}
UNSURE = {"?", "unknown", "unsure", "uncertain"}
_BLANK = {"", "-", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"}
KNOWN = PRESENT | ABSENT | UNSURE | {EMPTY, "-1"}


def as_text(value: object) -> str:
    """Strip a name, and normalise its spaces and accents so that equal names compare equal."""
    text = "" if value is None else str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return text.strip(" \t\r\n\0")


def as_id(value: object) -> str:
    """Return '7' for each of 7, 7.0, '7' and '7.0'. Other values are treated as in `as_text`."""
    if type(value) is int:
        return str(value)
    text = as_text(value)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def as_number(value: object) -> float:
    """Return a value as a float, or NaN if it is not a number. A decimal comma is accepted."""
    if type(value) is float:
        return value
    if isinstance(value, bool) or not isinstance(value, (int, str)):
        return math.nan
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (ValueError, OverflowError):
        return math.nan


def as_box(value: object) -> tuple[float, ...]:
    """Return the four numbers in a list, a text or a record of x, y, width and height, or NaNs."""
    if isinstance(value, str):
        value = re.split(r"[\s,;]+", value.strip("[]() "))
    elif isinstance(value, dict):
        spellings = (("x", "left"), ("y", "top"), ("w", "width"), ("h", "height"))
        value = [value.get(short, value.get(long)) for short, long in spellings]
    elif isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, tuple | list) and len(value) == 4:
        return tuple(map(as_number, value))
    return (math.nan,) * 4


def folder_of(file_name: str) -> str:
    """Return the part of a path before its base name, with forward slashes."""
    return file_name.replace("\\", "/").rpartition("/")[0]


def base_name(file_name: str) -> str:
    """Return the last part of a path that was written on any operating system."""
    return file_name.replace("\\", "/").rpartition("/")[2]


def is_photo_name(text: str) -> bool:
    """Whether a file name, or an address with a query, ends in a picture's suffix."""
    return text.partition("?")[0].lower().endswith(SUFFIXES)


def stem(file_name: str) -> str:
    """The base name without a photograph's suffix."""
    name = base_name(file_name)
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name


def as_uploaded(name: str) -> str:
    """Remove the hash that Label Studio puts before the name of an uploaded file."""
    return re.sub(r"^[0-9a-f]{8}(-|__)", "", name)


def ids_from_names(file_names: list[str]) -> list[str]:
    """Make ids for a format that has none: the stems, or the whole names if stems repeat."""
    stems = [stem(name) for name in file_names]
    return stems if len(set(stems)) == len(stems) else file_names


def subset_named(path: object) -> str | None:
    """Return 'train', 'val' or 'test' if a path mentions one. The last mention counts."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(path)).lower()
    mentions = _SUBSET.findall(words)
    return "".join(mentions[-1]) if mentions else None


class AmbiguousNumber(ValueError):
    """A cell such as 1,234 that could be read in two ways. Its argument is the cell."""


def parse_numbers(cells: Sequence[str], delimiter: str, others: Iterable[str] = ()) -> Floats:
    """Parse a column of numbers that has either decimal mark and any thousands separator.

    Parameters
    ----------
    cells : the column's cells.
    delimiter : the table's delimiter. Semicolons go with decimal commas.
    others : the table's other cells.

    Returns
    -------
    A number for each cell, or NaN where it holds none. What 1,234 means is settled by the
    unmistakable cells, then by `others`, and then by the delimiter.

    >>> parse_numbers(["1,5", "1.234,5"], ";").tolist()
    [1.5, 1234.5]
    """
    plain = {cell: _plain(cell) for cell in set(cells)}
    marks = {_decimal_mark(text) for text in plain.values()} - {None}
    unsure = {cell for cell, text in plain.items() if _EITHER.fullmatch(text)}
    if unsure and not marks:
        marks = {_decimal_mark(cell) for cell in set(others)} - {None}
    usual = "," if delimiter == ";" else "."
    if len(marks) != 1 and (odd := [cell for cell in unsure if usual not in cell]):
        raise AmbiguousNumber(min(odd))
    mark = marks.pop() if len(marks) == 1 else None
    values = {cell: _value(text, _decimal_mark(text) or mark) for cell, text in plain.items()}
    return np.array([values[cell] for cell in cells], dtype=float)


def _plain(cell: str) -> str:
    return _SPACED.sub("", unicodedata.normalize("NFKC", cell)).replace("−", "-").strip("' ")


def _decimal_mark(text: str) -> str | None:
    """The decimal mark that this number must have, or None if it does not show one."""
    marks = re.findall("[.,]", text)
    if not marks or _EITHER.fullmatch(text) or not re.fullmatch(r"[-+\d.,eE% ]+", text):
        return None
    if marks.count(marks[-1]) == 1:
        return str(marks[-1])
    return _OTHER_MARK[marks[-1]] if _GROUPED.fullmatch(text) else None


def _value(text: str, mark: str | None) -> float:
    if text.endswith("%"):
        return _value(text[:-1].strip(), mark) / 100
    if mark and _GROUPED.fullmatch(text):
        text = text.replace(_OTHER_MARK[mark], "")
    return as_number(text)


@lru_cache(maxsize=4096)
def mark(cell: str, as_written: bool = False) -> str:
    """Normalise a cell that may say yes or no, for a look-up in `PRESENT` or `ABSENT`.

    >>> mark("1.0"), mark("TRUE"), mark("n/a"), mark("Maybe", as_written=True)
    ('1', 'true', 'empty', 'Maybe')
    """
    number = as_number(unicodedata.normalize("NFKC", cell).replace("−", "-"))
    if number.is_integer():
        return str(int(number))
    return EMPTY if cell.casefold() in _BLANK else cell if as_written else cell.casefold()


def only_marks(values: Collection[str]) -> bool:
    """Whether every value is a known way to say present, absent or unknown, or is empty."""
    return all(mark(value) in KNOWN for value in values)
