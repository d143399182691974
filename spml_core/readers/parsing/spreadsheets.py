"""What spreadsheets do to text in a CSV, how to prevent it, and how to recognise it afterwards.

Excel opens `007` as 7, `1-2` as a date and a long id as `1.23457E+18`. Without a byte-order mark
it also shows `Käfer` as `KÃ¤fer`. Saving the file makes those changes permanent.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from spml_core.readers.parsing.values import as_number, as_text

_CODE_PAGES = ("cp1252", "cp1250", "cp1251", "mac_roman")
_MONTHS = (
    *("jan january janv", "feb february févr", "mar march mär mrz mars", "apr april avr"),
    *("may mai", "jun june juin", "jul july juil", "aug august août", "sep sept september"),
    *("oct october okt", "nov november", "dec december dez déc"),
)
_MONTH_NUMBERS = {name: at for at, names in enumerate(_MONTHS, 1) for name in names.split()}
_SCIENTIFIC = re.compile(r"\d(?:[.,](\d+))?e([+-]\d{1,3})", re.IGNORECASE)
_NUMBER_LIKE = re.compile(r"[$€£(]?[\d\s.,:/+-]*\d(e[+-]?\d+|\s?[%)€]|\s?[ap]m|\.)?|true|false")
_KEPT_NUMBER = re.compile(r"0|[1-9]\d{0,10}")


def as_safe_text(name: str) -> str:
    """Put an apostrophe before a name that a spreadsheet would turn into a number or a date.

    >>> [as_safe_text(name) for name in ("007", "1-2", "7", "cat")]
    ["'007", "'1-2", '7', 'cat']
    """
    changes = _NUMBER_LIKE.fullmatch(name.lower()) or _date(name)
    return f"'{name}" if changes and not _KEPT_NUMBER.fullmatch(name) else name


def looks_rewritten(cell: str) -> bool:
    """Return whether a cell reads like a spreadsheet's number, date or garbled accent."""
    return bool(_NUMBER_LIKE.fullmatch(cell.lower()) or _date(cell) or re.search("[ÃÂ√�?]", cell))


class Originals:
    """Finds the names that a spreadsheet could have turned into a given cell.

    >>> Originals(["007", "1-2", "Käfer"]).of("02-Jan")
    [1]
    """

    def __init__(self, names: Sequence[str]) -> None:
        self.places: dict[object, list[int]] = defaultdict(list)
        for place, name in enumerate(names):
            for form in {*_garbled(name), _date(name)} - {()}:
                self.places[form].append(place)
        numbers = np.array([as_number(name) for name in names], float)
        self.numbers = np.where(np.isfinite(numbers), numbers, np.nan)
        self.shortened = np.array(["e" in name.lower() or len(name) > 11 for name in names], bool)

    def of(self, cell: str) -> list[int]:
        """Return the index of each such name. Several mean that the original cannot be told."""
        number, date = as_number(cell), _date(cell)
        if np.isfinite(number):
            fits = np.abs(self.numbers - number) <= 1e-14 * abs(number)  # Excel keeps 15 digits
            if parts := _SCIENTIFIC.fullmatch(cell):
                half_a_digit = 0.5 * 10.0 ** (int(parts[2]) - len(parts[1] or ""))
                fits |= self.shortened & (np.abs(self.numbers - number) <= half_a_digit)
            if fits.any():
                return [int(place) for place in np.flatnonzero(fits)]
        if re.fullmatch(r"\d+-\d+", cell):  # no spreadsheet writes a date like that
            return []
        without_year = _date(re.sub(r"\b\d{4}\b", "", cell))  # a spreadsheet adds the current one
        return next((self.places[k] for k in (cell, date, without_year) if k in self.places), [])


def _date(text: str) -> tuple[int, ...]:
    """The numbers in a date, sorted, since countries differ in their order. Empty for no date."""
    words = re.findall(r"\d+|[^\d\s./-]+", text.lower().removesuffix(" 00:00:00"))
    is_date = all(word in _MONTH_NUMBERS or re.fullmatch(r"\d\d?|\d{4}", word) for word in words)
    if not (is_date and 2 <= len(words) <= 3):
        return ()
    return tuple(sorted(_MONTH_NUMBERS.get(word) or int(word) % 100 for word in words))


def _garbled(name: str) -> Iterator[str]:
    if not name.isascii():
        for page in _CODE_PAGES:
            yield as_text(name.encode(errors="replace").decode("latin-1").translate(_letters(page)))


@cache
def _letters(page: str) -> dict[int, str]:
    """Windows shows a byte that its code page lacks as the control character of that number."""
    return {byte: bytes([byte]).decode(page, "ignore") or chr(byte) for byte in range(128, 256)}
