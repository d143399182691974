"""Columns of numbers, with either decimal mark and any thousands separator."""

import re
from collections.abc import Sequence

import numpy as np

from spml_core.arrays import Floats
from spml_core.datasets.values import as_number

_EITHER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234: a thousand, or one and a bit
_GROUPED = re.compile(r"[+-]?\d{1,3}(?:([.,])\d{2,3})+(?:(?!\1)[.,]\d+)?")
_SPACED = re.compile(r"(?<=\d)[\s'’](?=\d{3}(?!\d))")
_OTHER_MARK = {".": ",", ",": "."}


class AmbiguousNumber(ValueError):
    def __init__(self, place: int) -> None:
        self.place = place


def parse_numbers(cells: Sequence[str], delimiter: str) -> Floats:
    """NaN where a cell is no number. The unmistakable cells settle what 1,234 means."""
    plain = {cell: _SPACED.sub("", cell).replace("−", "-").strip("' ") for cell in set(cells)}
    marks = {_decimal_mark(text) for text in plain.values()} - {None}
    unsure = {cell for cell, text in plain.items() if _EITHER.fullmatch(text)}
    if len(marks) != 1 and unsure:
        usual = "," if delimiter == ";" else "."
        # If every number is written so, they are three decimals: none is under a thousand.
        all_alike = len(unsure) == sum(map(bool, plain))
        for place, cell in enumerate(cells):
            if cell in unsure and usual not in cell and not all_alike:
                raise AmbiguousNumber(place)
    mark = marks.pop() if len(marks) == 1 else None
    values = {cell: _value(text, _decimal_mark(text) or mark) for cell, text in plain.items()}
    return np.array([values[cell] for cell in cells], dtype=float)


def _decimal_mark(text: str) -> str | None:
    """The decimal mark that this number proves, if it does."""
    marks = re.findall("[.,]", text)
    if not marks or _EITHER.fullmatch(text) or not re.fullmatch(r"[-+\d.,eE% ]+", text):
        return None
    return _OTHER_MARK[marks[-1]] if marks.count(marks[-1]) > 1 else str(marks[-1])


def _value(text: str, mark: str | None) -> float:
    if text.endswith("%"):
        return _value(text[:-1].strip(), mark) / 100
    if mark and _GROUPED.fullmatch(text):
        text = text.replace(_OTHER_MARK[mark], "")
    return as_number(text)
