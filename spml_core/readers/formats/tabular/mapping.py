"""Which column of a table says what, and the labels that result from applying that."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from spml_core.arrays import Ints
from spml_core.readers.formats.tabular.cells import Entries, all_entries, class_name
from spml_core.readers.formats.tabular.columns import Split, images_of
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.tables import Column, Table
from spml_core.readers.parsing.values import mark
from spml_core.readers.parts.choices import NONE, Choices
from spml_core.readers.parts.duplicates import note_opinions
from spml_core.readers.parts.part import EVERY_CLASS, Part
from spml_core.text import counted, listed

STATES = ("present", "absent", "unknown")
PRESENT, ABSENT, UNKNOWN = range(3)


@dataclass
class ColumnMapping:
    """The role of each column in a table of labels."""

    image: Column
    labels: list[Column] = field(default_factory=list)  # whose cells name classes
    classes: list[tuple[str, Column]] = field(default_factory=list)  # or a column for each class
    value: Column | None = None  # says whether its row's class is present
    split: Split | None = None
    group: Column | None = None
    annotator: Column | None = None
    separators: tuple[str, ...] = ()
    vector: tuple[str, ...] = ()  # the classes for which each cell of `labels` holds a mark
    states: dict[str, str] = field(default_factory=dict)  # what each mark stands for
    unused: list[Column] = field(default_factory=list)

    def describe(self) -> str:
        """Say in words how the table is read, for the import report."""
        parts = [f"the image from {_called(self.image)}"]
        if self.classes:
            parts.append(f"a class from each of {counted(len(self.classes), 'column')}")
        elif self.vector:
            parts.append(f"a value for each class from {_called(self.labels[0])}")
        else:
            between = " or ".join(map(repr, self.separators))
            how = f", separated by {between}" if between else ""
            parts.append(f"labels from {listed(list(map(_called, self.labels)))}{how}")
        if self.value:
            parts.append(f"whether each is present from {_called(self.value)}")
        for state in ("present", "absent", "unknown") if self.has_marks else ():
            if marks := [each for each, meant in self.states.items() if meant == state]:
                parts.append(f"{listed(marks)} as {state}")
        if self.split:
            parts.append(self.split.describe())
        if self.group:
            parts.append(f"the group from {_called(self.group)}")
        unused = listed([column.name for column in self.unused], 30)
        return "; ".join(parts) + f". These columns were not used: {unused}" * bool(unused)

    @property
    def has_marks(self) -> bool:
        return bool(self.classes or self.value or self.vector or self.states.keys() - {"1"})

    def as_choices(self, said: Choices) -> Choices:
        """Return the choices that would give this mapping. `said` has the user's own."""

        def meaning(state: str) -> tuple[str, ...]:
            return tuple(each for each, meant in self.states.items() if meant == state)

        return Choices(
            image_column=self.image.name,
            label_column=tuple(column.name for column in self.labels) or (NONE,),
            value_column=self.value.name if self.value else "",
            split_column=self.split.column.name if self.split else "",
            test_value=said.test_value,
            val_value=said.val_value,
            group_column=self.group.name if self.group else "",
            separator=self.separators,
            absent=meaning("absent"),
            unknown=meaning("unknown"),
            ignore=tuple(column.name for column in self.unused),
            complete=said.complete,
        )


def _called(column: Column) -> str:
    return repr(column.name) if column.name == column.heading else f"column {column.name}"


@dataclass(frozen=True)
class LabelRows:
    """What a table says, as parallel arrays of row, class and state."""

    classes: list[str]
    row: Ints  # of the table
    label: Ints  # index into `classes`, or EVERY_CLASS
    state: Ints  # index into STATES


def apply_mapping(mapping: ColumnMapping, choices: Choices) -> LabelRows:
    """List what each row says. Where every class has a value, the absent ones are not listed."""
    state_of = {each: STATES.index(state) for each, state in mapping.states.items()}
    implies_absent = (mapping.classes or mapping.vector) and choices.complete is not False
    place: dict[str, int] = {}
    pieces = []
    for column, found in _entries(mapping):
        codes, names = pd.factorize(np.array(found.names, object))
        tidy = names if mapping.classes else map(class_name, names)
        label = np.array([place.setdefault(n, len(place)) if n else -1 for n in tidy], int)[codes]
        state = np.array([state_of.get(each, PRESENT) for each in found.marks], int)
        cell = np.repeat(np.arange(len(found.counts)), found.counts)
        said = np.column_stack([cell, label, state])[label >= 0]
        if implies_absent:
            said = said[said[:, 2] != ABSENT]
        elif column in mapping.labels[:1] and not (mapping.value or mapping.vector):
            said = _with_whole_cells(said, column, choices)
        pieces.append(_spread(column, said))
    row, label, state = np.concatenate(pieces).T
    if value := mapping.value:
        state = np.array([state_of[mark(each)] for each in value.values])[value.codes[row]]
    return LabelRows(list(place), row, label, state)


def part_of(
    loader: Loader,
    table: Table,
    mapping: ColumnMapping,
    choices: Choices,
    folder: Path,
    subset: str | None,
) -> Part:
    """Apply a mapping to a table, and report the images on which annotators disagree."""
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
    opinion = _opinions(mapping, rows)
    said = _keys(opinion[rows.row[rows.state == PRESENT]], part.label, len(rows.classes))
    per_opinion = np.bincount(said // max(len(rows.classes), 1), minlength=opinion.max() + 1)
    denies_a_class = bool((part.absent[:, 1] != EVERY_CLASS).any())
    is_answers = bool(mapping.value) or (not part.declared and denies_a_class)
    if is_answers:
        part.unlisted = "unknown"
    elif per_opinion.max() == 1 and not (denies_a_class or len(part.unknown)):
        # Zeros that a user calls absent, or a row of nothing else, show that all were checked.
        checked = part.declared and (choices.absent or per_opinion.min() == 0)
        part.unlisted = "absent" if checked or len(rows.classes) < 2 else "either"
    _note_disagreement(loader, part, mapping, image, opinion, said)
    return part


def _entries(mapping: ColumnMapping) -> Iterator[tuple[Column, Entries]]:
    """For each column, what its distinct cells say."""
    for name, column in mapping.classes:
        count = len(column.values)
        yield column, Entries([1] * count, [name] * count, list(map(mark, column.values)))
    for column in mapping.labels:
        yield column, all_entries(column.values, mapping.separators, mapping.vector)


def _with_whole_cells(said: Ints, column: Column, choices: Choices) -> Ints:
    """A cell such as `No Finding` that the user calls absent or unknown speaks of every class."""
    if not (choices.absent or choices.unknown):
        return said
    marks = list(map(mark, column.values))
    absent, unknown = (
        np.flatnonzero(pd.Index(marks).isin(list(map(mark, given))))
        for given in (choices.absent, choices.unknown)
    )
    every = [
        np.column_stack(np.broadcast_arrays(cells, EVERY_CLASS, state))
        for cells, state in ((absent, ABSENT), (unknown, UNKNOWN))
    ]
    said = np.concatenate([said[~np.isin(said[:, 0], [*absent, *unknown])], *every])
    return said[np.argsort(said[:, 0], kind="stable")]


def _spread(column: Column, said: Ints) -> Ints:
    """Repeat what each distinct cell says, as (cell, class, state), for the rows that have it."""
    lengths = np.bincount(said[:, 0], minlength=len(column.values))
    counts = lengths[column.codes]
    row = np.repeat(np.arange(len(counts)), counts)
    within = np.arange(len(row)) - (counts.cumsum() - counts)[row]
    starts = (lengths.cumsum() - lengths)[column.codes[row]]
    return np.column_stack([row, said[starts + within, 1:]])


def _opinions(mapping: ColumnMapping, rows: LabelRows) -> Ints:
    """Number the opinions, each being what one annotator says of one image. Gives each row's."""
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
    loader: Loader, part: Part, mapping: ColumnMapping, image: Ints, opinion: Ints, said: Ints
) -> None:
    size = max(len(part.classes), 1)
    image_of = np.zeros(opinion.max() + 1, np.int64)
    image_of[opinion] = image
    opinions = np.bincount(image_of)
    keys, votes = np.unique(image_of[said // size] * size + said % size, return_counts=True)
    if mapping.value:  # nobody was asked about every class
        disputed = np.intersect1d(
            keys, _keys(part.absent[:, 0], part.absent[:, 1], size), assume_unique=True
        )
    else:
        disputed = keys[votes < opinions[keys // size]]
    names = [part.file_names[row] for row in np.unique(disputed // size)]
    note_opinions(loader, part.name, int((opinions > 1).sum()), names)
