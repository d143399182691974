"""What the values of a column look like. A sample of them is enough."""

import math
import re
from collections import Counter
from collections.abc import Callable

from spml_core.readers.formats.tabular import cells
from spml_core.readers.parsing.marks import ABSENT, EMPTY, PRESENT, mark, only_marks
from spml_core.readers.parsing.tables import Column
from spml_core.readers.parsing.values import as_number, is_photo_name

SAMPLE = 2000
_NO_LABEL = re.compile(r"-?\d*\.\d*[1-9]\d*(e.*)?$|\d{4}-\d\d-|\d+[./]\d+[./]\d{4}|https?:")


def names_photographs(column: Column) -> bool:
    return _share(column, is_photo_name) > 0.5


def is_numeric(column: Column) -> bool:
    return _share(column, lambda value: math.isfinite(as_number(value))) == 1


def has_only_marks(column: Column) -> bool:
    return only_marks(column.values[:SAMPLE])


def is_yes_or_no(column: Column) -> bool:
    """It says yes in some rows, and something else in others."""
    marks = set(map(mark, column.values[:SAMPLE]))
    if marks & PRESENT and marks & ABSENT and not is_numeric(column):
        return len(marks) <= 4
    return only_marks(marks) and len(marks) > 1 and bool(marks - PRESENT) and marks != {EMPTY}


def holds_measurements(column: Column) -> bool:
    """Fractions, dates or addresses."""
    return _share(column, _NO_LABEL.match) > 0.5


def could_be_labels(column: Column) -> bool:
    """Words or whole numbers that recur: no measurements, dates, paths or free text."""
    if _share(column, cells.is_structured):
        return True
    if holds_measurements(column) or names_photographs(column):
        return False
    uses = Counter[str]()
    for value in column.values[:SAMPLE]:
        uses.update(dict.fromkeys(_tokens(value), column.counts[value]))
    return len(uses) > 1 and uses.total() >= 1.3 * len(uses)


def holds_lists(column: Column) -> bool:
    separators, doubts = cells.propose_separators(column.values[:SAMPLE], plural=False)
    return bool(separators or doubts or _share(column, cells.is_structured))


def words(column: Column) -> set[str]:
    return {word for value in column.values[:SAMPLE] for word in _tokens(value)}


def share_classes(first: Column, second: Column) -> bool:
    """Whether the second names the first's classes. Numbers agree too easily to tell."""
    if is_numeric(second) and second.heading:
        return False
    theirs = words(second)
    return 2 * len(words(first) & theirs) >= max(1, len(theirs))


def _tokens(value: str) -> list[str]:
    return re.findall(r"[^\s,;|\[\](){}'\"]+", value.casefold())


def _share(column: Column, test: Callable[[str], object]) -> float:
    values = list(filter(None, column.values[:SAMPLE]))
    return sum(bool(test(value)) for value in values) / max(len(values), 1)
