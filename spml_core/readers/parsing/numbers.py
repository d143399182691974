"""Columns of numbers, with either decimal mark and any thousands separator."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from spml_core.arrays import Floats
from spml_core.readers.parsing.values import as_number

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand, or one and a bit
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:([.,])\d{2,3})+(?:(?!\1)[.,]\d+)?")
_SPACED = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_OTHER_MARK = {".": ",", ",": "."}


class AmbiguousNumber(ValueError):
    """Holds the cell."""


def parse_numbers(cells: Sequence[str], delimiter: str, others: Iterable[str] = ()) -> Floats:
    """NaN where a cell is no number.

    What 1,234 means is settled by the unmistakable cells, then by the table's `others`, then by
    the delimiter: semicolons go with decimal commas.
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
    """The decimal mark that this number proves, if it does."""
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
