"""The labels in one cell, and what the values of a whole column look like.

A cell may hold names with a separator, a printed list, JSON, or a vector of 0 and 1.
"""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from spml_core.errors import UserError
from spml_core.readers.parsing.documents import check_json_depth
from spml_core.readers.parsing.tables import Column
from spml_core.readers.parsing.values import (
    ABSENT,
    EMPTY,
    PRESENT,
    as_id,
    as_number,
    is_photo_name,
    mark,
    only_marks,
)
from spml_core.readers.parts.choices import NONE, Choices, Doubt
from spml_core.text import listed

Entry = tuple[str, str]  # a class, and the mark that it has

_NO_CLASS = {"", "nan", "null", "n/a", "#n/a"}
_SURE = "|;\n,"
_BETWEEN_PHRASES = (",", ";", "/", "+", "&", " and ", " ")
_WITHIN_NAMES = ("_", "-", ":", ".")  # as common inside one name
_PUNCTUATION = re.compile(r""" - |\t|__+|[^\w\s()\[\]{}'’"]+""")  # such as #, :: or 、
_LABEL_KEYS = ("choices", "classifications", "labels", "label", "name", "class", "tags")
_VALUE = r"[:=]\s*(-?[01]|yes|no|true|false|\?)"
_VALUED = re.compile(rf"(.*[^\W\d].*?){_VALUE}", re.IGNORECASE)  # cat=1
_SAMPLE = 5000


COLUMN_SAMPLE = 2000
_NO_LABEL = re.compile(r"-?\d*\.\d*[1-9]\d*(e.*)?$|\d{4}-\d\d-|\d+[./]\d+[./]\d{4}|https?:")


def is_structured(cell: str) -> bool:
    """Whether a cell holds a list, a tuple or a mapping, as a program would print it."""
    return cell[:1] + cell[-1:] in ("[]", "{}") or (cell[:2] in ("('", '("') and cell[-1] == ")")


def has_values(text: str) -> bool:
    """Whether the classes in a cell may each have a value, as in `cat=1;dog=0`."""
    return "{" in text or bool(re.search(_VALUE, text, re.IGNORECASE))


class Entries(NamedTuple):
    """The classes and marks of several cells, one cell after another."""

    counts: list[int]  # in each cell
    names: list[str]  # as written: see `class_name`
    marks: list[str]


def all_entries(cells: Sequence[str], separators: Sequence[str], vector: Sequence[str]) -> Entries:
    """Split many cells at once. See `entries` for the arguments."""
    text = "\0".join(cells)
    if (
        vector
        or re.search(r"[\[(\x01]", text)
        or has_values(text)
        or text.count("\0") >= len(cells)
    ):
        found = Entries([], [], [])
        for cell in cells:
            found.counts.append(len(pairs := entries(cell, separators, vector)))
            for name, state in pairs:
                found.names.append(name)
                found.marks.append(state)
        return found
    for separator in separators:  # all cells at once, which is several times faster
        text = text.replace(separator, "\1")
    names = text.replace("\1", "\0").split("\0")
    return Entries([cell.count("\1") + 1 for cell in text.split("\0")], names, ["1"] * len(names))


def class_name(text: str) -> str:
    """Normalise a class name. Words that programs write for no value, such as `nan`, give ''."""
    return "" if (name := as_id(text)).casefold() in _NO_CLASS else name


def entries(cell: str, separators: Sequence[str], vector: Sequence[str] = ()) -> list[Entry]:
    """Return the classes in one cell, each with its mark.

    With `vector`, the cell holds one mark for each of those classes.

    >>> entries("cat;dog", [";"]), entries("1 0", [], ["cat", "dog"])
    ([('cat', '1'), ('dog', '1')], [('cat', '1'), ('dog', '0')])
    """
    if vector:
        return list(zip(vector, map(mark, _digits(cell)), strict=False))
    if not is_structured(cell):
        names = _split(cell, tuple(separators))
        valued = [found for name in names if (found := _VALUED.fullmatch(name.strip()))]
        if len(valued) == len(names):
            return [(found[1], mark(found[2])) for found in valued]
        return [(name, "1") for name in names]
    if (value := _literal(cell)) is not None:
        return _within(value)
    # As NumPy or a spreadsheet prints a list.
    quoted = ["".join(pair) for pair in re.findall(r"'([^']*)'|\"([^\"]*)\"", cell)]
    between = (*separators, ",", ";", *" " * bool(re.fullmatch(r"[\d\s]+", cell[1:-1])))
    return [(name, "1") for name in quoted or _split(cell[1:-1], between)]


def vector_length(cells: Collection[str], expected: int) -> int:
    """The number of classes if every cell is a row of 0 and 1, or else 0."""
    lengths = set()
    for cell in filter(None, cells):
        digits = _digits(cell)
        lengths.add(len(digits))
        if len(lengths) > 1 or not all(
            mark(each) in ("0", "1", "-1", "true", "false") for each in digits
        ):
            return 0
    length = max(lengths, default=0)
    # Without spaces, 10 and 11 are as likely the numbers of classes.
    unspaced = all(cell.isdecimal() for cell in cells)
    return length if length > 1 and (not unspaced or length > 2 or length == expected) else 0


def propose_separators(cells: Sequence[str], plural: bool) -> tuple[tuple[str, ...], list[Doubt]]:
    """Return the separators between the labels in these distinct cells, and any question.

    `plural` says that lists are expected, as under the heading `labels`.
    """
    plain = [cell for cell in cells if cell and not is_structured(cell)]
    if len(plain) < sum(map(bool, cells)):  # beside lists, a plain cell is one class
        return (), []
    text = "\0".join(plain)
    found = tuple(next((mark for mark in _SURE if mark in text), ""))
    if found == (",",) and len(plain) > 2 and max(_occurrences(plain[:_SAMPLE], ",").values()) == 1:
        return found, [_doubt([cell for cell in plain if "," in cell], (), ",")]
    names = list({name.strip() for cell in plain[:_SAMPLE] for name in _split(cell, found)})
    if not found and " " in text:
        counts = {len(name.split()) for name in names}
        if re.fullmatch(r"[\d \0]+", text) or (plural and len(counts) > 1 and _recombine(names)):
            return (" ",), []
    runs = (run for name in names if not has_values(name) for run in _PUNCTUATION.findall(name))
    unusual = [run for run, _ in Counter(runs).most_common(8)]
    usual = (*_BETWEEN_PHRASES, *_WITHIN_NAMES)
    for joiner in (*(run for run in unusual if run not in usual), *usual):
        # One name like `baseball_bat` beside `baseball` and `bat` is no sign of a second habit.
        least = 2 if found or joiner in _WITHIN_NAMES else 1
        if joiner not in found and len(joined := _joined(names, joiner)) >= least:
            return found, [_doubt(joined, found, joiner)]
    return found, []


def _joined(names: Sequence[str], joiner: str) -> list[str]:
    """The names that contain the joiner, if most consist of parts that also occur otherwise."""
    compound = {name: parts for name in names if len(parts := _parts(name, joiner)) > 1}
    if joiner in _WITHIN_NAMES:
        recurring = set(names)
    else:
        recurring = {part for part, count in _occurrences(names, joiner).items() if count > 1}
    made_up = [name for name, parts in compound.items() if recurring.issuperset(parts)]
    if 2 * len(made_up) >= len(compound) or (joiner == " " and _recombine(names)):
        return sorted(made_up or compound)
    return []


def _recombine(names: Sequence[str]) -> bool:
    """Whether most words of the phrases also occur in other combinations."""
    company = _occurrences(names, " ")
    words = {word for name in names if " " in name for word in name.split()}
    return 2 * sum(company[word] > 1 for word in words) > len(words)


def _occurrences(names: Sequence[str], joiner: str) -> Counter[str]:
    """Count the names in which each part occurs."""
    return Counter(part for name in names for part in set(_parts(name, joiner)))


def _parts(name: str, joiner: str) -> list[str]:
    return [part.strip() for part in name.split(joiner) if part.strip()]


def _doubt(examples: Sequence[str], found: tuple[str, ...], joiner: str) -> Doubt:
    return Doubt(
        f"Are names such as {listed([repr(name) for name in examples[:2]])} several classes?",
        {
            "several": Choices(separator=(*found, joiner)),
            "each is one class": Choices(separator=found or (NONE,)),
        },
    )


def _split(cell: str, separators: tuple[str, ...]) -> list[str]:
    for other in separators[1:]:
        cell = cell.replace(other, separators[0])
    return cell.split(separators[0]) if separators else [cell]


def _digits(cell: str) -> list[str]:
    return list(cell) if cell.isdecimal() else re.findall(r"[^\s,;|\[\]()]+", cell)


def _literal(cell: str) -> Any:
    check_json_depth(cell.encode(errors="replace"), f"The cell that starts {cell[:20]!r}")
    with suppress(ValueError):
        return json.loads(cell)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return ast.literal_eval(cell) if re.search(r"['\"]\s*:", cell) else None
    return None


def _within(value: Any) -> list[Entry]:
    if isinstance(value, str):
        return [(value, "1")]
    if isinstance(value, (list, tuple)):
        return [entry for item in value for entry in _within(item)]
    if not isinstance(value, dict):
        return [] if value is None else [(str(value), "1")]
    keyed = {str(key).casefold(): each for key, each in value.items()}
    if isinstance(paths := keyed.get("taxonomy"), list):  # Label Studio's: from the root down
        return _within([path[-1:] if isinstance(path, list) else path for path in paths])
    marks = {str(name): "" if each is None else str(each) for name, each in value.items()}
    key = next(filter(keyed.__contains__, _LABEL_KEYS), None)
    if only_marks(marks.values()) and not (key and len(value) == 1):
        return [(name, mark(each)) for name, each in marks.items()]
    if key is None:
        raise UserError(
            f"A cell holds {listed(list(marks))}, none of which is known to name a class."
        )
    return _within(keyed[key])


def names_photographs(column: Column) -> bool:
    return _share(column, is_photo_name) > 0.5


def is_numeric(column: Column) -> bool:
    return _share(column, lambda value: math.isfinite(as_number(value))) == 1


def has_only_marks(column: Column) -> bool:
    return only_marks(column.values[:COLUMN_SAMPLE])


def is_yes_or_no(column: Column) -> bool:
    """Whether a column says yes in some rows, and something else in others."""
    marks = set(map(mark, column.values[:COLUMN_SAMPLE]))
    if marks & PRESENT and marks & ABSENT and not is_numeric(column):
        return len(marks) <= 4
    return only_marks(marks) and len(marks) > 1 and bool(marks - PRESENT) and marks != {EMPTY}


def holds_measurements(column: Column) -> bool:
    """Whether a column mostly holds fractions, dates or addresses."""
    return _share(column, _NO_LABEL.match) > 0.5


def could_be_labels(column: Column) -> bool:
    """Whether a column holds recurring words or whole numbers, and no dates, paths or free text."""
    if _share(column, is_structured):
        return True
    if holds_measurements(column) or names_photographs(column):
        return False
    uses = Counter[str]()
    for value in column.values[:COLUMN_SAMPLE]:
        uses.update(dict.fromkeys(_tokens(value), column.counts[value]))
    return len(uses) > 1 and uses.total() >= 1.3 * len(uses)


def holds_lists(column: Column) -> bool:
    separators, doubts = propose_separators(column.values[:COLUMN_SAMPLE], plural=False)
    return bool(separators or doubts or _share(column, is_structured))


def words(column: Column) -> set[str]:
    return {word for value in column.values[:COLUMN_SAMPLE] for word in _tokens(value)}


def share_classes(first: Column, second: Column) -> bool:
    """Whether the second column names the first one's classes. Numbers agree too easily."""
    if is_numeric(second) and second.heading:
        return False
    theirs = words(second)
    return 2 * len(words(first) & theirs) >= max(1, len(theirs))


def _tokens(value: str) -> list[str]:
    return re.findall(r"[^\s,;|\[\](){}'\"]+", value.casefold())


def _share(column: Column, test: Callable[[str], object]) -> float:
    values = list(filter(None, column.values[:COLUMN_SAMPLE]))
    return sum(bool(test(value)) for value in values) / max(len(values), 1)
