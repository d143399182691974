"""Applying a mapping gives rows of image, class and state, and those give a part."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from spml_core.arrays import Ints
from spml_core.datasets.formats.choices import Choices
from spml_core.datasets.formats.image_level.cells import Entry, entries
from spml_core.datasets.formats.image_level.mapping import ColumnMapping
from spml_core.datasets.formats.image_level.marks import mark
from spml_core.datasets.formats.image_table import images_of
from spml_core.datasets.formats.part import Part
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.parsing.tables import Column, Table

STATES = ("present", "absent", "unknown")
PRESENT, ABSENT, UNKNOWN = range(3)
EVERY_CLASS = -1


@dataclass(frozen=True)
class LabelRows:
    classes: list[str]
    row: Ints  # of the table
    label: Ints  # index into `classes`, or EVERY_CLASS
    state: Ints  # index into STATES


def apply_mapping(mapping: ColumnMapping, choices: Choices) -> LabelRows:
    """Where each class has a value in every row, the absent ones go without saying."""
    place: dict[str, int] = {}
    state_of = {each: STATES.index(state) for each, state in mapping.states.items()}
    implied = (
        ABSENT if (mapping.classes or mapping.vector) and choices.complete is not False else None
    )

    def numbers(name: str, value: str) -> tuple[int, int]:
        if not name:
            return EVERY_CLASS, UNKNOWN
        return place.setdefault(name, len(place)), state_of.get(value, PRESENT)

    pieces = []
    for column, cells in _entries(mapping, choices):
        found = [[numbers(*entry) for entry in cell] for cell in cells]
        pieces.append(_spread(column, [[e for e in cell if e[1] != implied] for cell in found]))
    row, label, state = np.concatenate(pieces).T
    if value := mapping.value:
        answers = np.array([state_of[mark(each)] for each in value.values])
        state = np.where(label == EVERY_CLASS, state, answers[value.codes[row]])
    return LabelRows(list(place), row, label, state)


def part_of(
    loader: Loader,
    table: Table,
    mapping: ColumnMapping,
    choices: Choices,
    folder: Path,
    subset: str | None,
) -> Part:
    rows = apply_mapping(mapping, choices)
    image_ids, file_names, image = images_of(table, mapping.image.place)
    pairs = np.column_stack([image[rows.row], rows.label])
    present = pairs[rows.state == PRESENT]
    part = Part(
        *(table.name, folder, subset, rows.classes, image_ids, file_names),
        image=present[:, 0],
        label=present[:, 1],
        declared=bool(mapping.classes or mapping.vector),
        absent=pairs[rows.state == ABSENT],
        unknown=pairs[rows.state == UNKNOWN],
    )
    voice = _voices(mapping, rows)
    said = _keys(voice[rows.row[rows.state == PRESENT]], part.label, len(rows.classes))
    per_voice = np.bincount(said // max(len(rows.classes), 1), minlength=voice.max() + 1)
    if mapping.value:
        part.unlisted = "unknown"
    elif per_voice.max() == 1 and not (len(part.absent) or len(part.unknown)):
        # Zeros that a user calls absent, or a row of nothing else, show that all were checked.
        checked = part.declared and (choices.absent or per_voice.min() == 0)
        part.unlisted = "absent" if checked or len(rows.classes) < 2 else "either"
    _note_disagreement(loader, part, mapping, image, voice, said)
    return part


def _entries(
    mapping: ColumnMapping, choices: Choices
) -> Iterator[tuple[Column, list[list[Entry]]]]:
    """For each column, what each of its distinct cells says. No name stands for every class."""
    for name, column in mapping.classes:
        yield column, [[(name, mark(cell))] for cell in column.values]
    whole_cells: dict[str, list[Entry]] = {}
    if not (mapping.value or mapping.vector):  # such as --absent 'No Finding'
        whole_cells = {mark(each): [] for each in choices.absent}
        whole_cells |= {mark(each): [("", "")] for each in choices.unknown}
    for place, column in enumerate(mapping.labels):
        cells = [entries(cell, mapping.separators, mapping.vector) for cell in column.values]
        if whole_cells and not place:
            cells = [whole_cells.get(mark(v), c) for v, c in zip(column.values, cells, strict=True)]
        yield column, cells


def _spread(column: Column, found: list[list[tuple[int, int]]]) -> Ints:
    """(k, 3) row, class and state, from the class and state pairs of each distinct cell."""
    flat = np.fromiter(chain.from_iterable(chain.from_iterable(found)), np.int64).reshape(-1, 2)
    lengths = np.array(list(map(len, found)))
    counts = lengths[column.codes]
    row = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(row)) - (counts.cumsum() - counts)[row]
    return np.column_stack([row, flat[(lengths.cumsum() - lengths)[column.codes[row]] + within]])


def _voices(mapping: ColumnMapping, rows: LabelRows) -> Ints:
    """For each row of the table, the number of the opinion on an image that it belongs to."""
    image = mapping.image.codes
    if who := mapping.annotator:
        return np.unique(image * len(who.values) + who.codes, return_inverse=True)[1]
    row_says_all = mapping.classes or mapping.vector or np.bincount(rows.row, minlength=1).max() > 1
    return np.arange(len(image)) if row_says_all else image


def _keys(first: Ints, second: Ints, size: int) -> Ints:
    """One number for each distinct pair."""
    keys = np.sort(first * max(size, 1) + second)
    return keys[np.diff(keys, prepend=-1) > 0]


def _note_disagreement(
    loader: Loader, part: Part, mapping: ColumnMapping, image: Ints, voice: Ints, said: Ints
) -> None:
    size = max(len(part.classes), 1)
    image_of = np.zeros(voice.max() + 1, np.int64)
    image_of[voice] = image
    voices = np.bincount(image_of)
    keys, votes = np.unique(image_of[said // size] * size + said % size, return_counts=True)
    if mapping.value:  # nobody was asked about every class
        disputed = np.intersect1d(
            keys, _keys(part.absent[:, 0], part.absent[:, 1], size), assume_unique=True
        )
    else:
        disputed = keys[votes < voices[keys // size]]
    names = [part.file_names[row] for row in np.unique(disputed // size)]
    note_opinions(loader, part.name, int((voices > 1).sum()), names)


def note_opinions(loader: Loader, name: str, repeated: int, disputed: list[str]) -> None:
    loader.count(repeated, "image", f"labelled more than once in {name}, each read as one")
    outcome = f"on which the annotators of {name} disagree, given every class that one of them saw"
    loader.count(disputed, "image", outcome)
