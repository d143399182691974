"""Annotators' answers. They are only ever added to, so no tab or process can lose another's."""

import hashlib
import time
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from spml_core.arrays import Bools, Ints, digest
from spml_core.labels import Labels
from spml_core.text import counted
from spml_core.workspace.store import Record, Store


class Answer(NamedTuple):
    image: int
    label: int
    present: bool | None  # None takes an answer back
    implied: bool = False  # by leaving a box as it was, so it yields to any answer before it


class Sheet(Record, frozen=True, kw_only=True):
    """What was answered at one time: a click, or a file."""

    kind, noun = "answers", "answer sheet"

    round: int
    time: float
    file: str = ""  # the name of the file that it was read from
    simulated: bool = False
    answers: tuple[Answer, ...] = ()
    undoes: tuple[str, ...] = ()  # the keys of earlier sheets
    # The photographs' sizes and hashes, to know them again under other names.
    fingerprints: tuple[tuple[int, str], ...] = ()
    carried: bool = False  # over from an earlier import of the dataset


class Answered(msgspec.Struct, frozen=True, kw_only=True):
    """Which answers a run saw."""

    key: str  # of their content
    sheets: int  # the first so many, which never change
    round: int  # the last
    images: int  # that they label fully
    labels: int  # answered in other images
    simulated: bool

    def describe(self) -> str:
        full = [f"{counted(self.images, 'image')} labelled fully"] if self.images else []
        checked = [f"{counted(self.labels, 'label')} checked"] if self.labels else []
        return " and ".join(full + checked) + " (simulated)" * self.simulated


class Checks(Record, frozen=True, kw_only=True):
    """The questions of one run of a budget, under its identity. Array: `asked`, (train, L)."""

    kind = "checks"


@dataclass(frozen=True, eq=False)
class Answers:
    """What stands after all corrections, by image and class."""

    store: Store
    written: int  # sheets
    sheets: list[Sheet]  # those that are not undone
    image: Ints
    label: Ints
    present: Bools
    sheet: Ints  # the place in `sheets` of each answer's own

    def __len__(self) -> int:
        return len(self.image)

    @property
    def round(self) -> int:
        return max((sheet.round for sheet in self.sheets), default=0)

    @cached_property
    def labels(self) -> Labels:
        """Of all the dataset's images."""
        masks = np.zeros((2, *self.store.dataset.labels.present.shape), bool)
        masks[(~self.present).astype(int), self.image, self.label] = True
        return Labels(*masks)

    @cached_property
    def completed(self) -> Bools:
        """(N,) the images that these answers make fully labelled."""
        given = self.store.dataset.labels
        known = given.only(~given.fully_labelled).updated(self.labels)
        return np.asarray(known.fully_labelled & self.labels.known.any(axis=1))

    @cached_property
    def stamp(self) -> Answered | None:
        if not len(self):
            return None
        simulated = any(self.sheets[place].simulated for place in np.unique(self.sheet))
        return Answered(
            key=digest(self.image, self.label, self.present, simulated),
            sheets=self.written,
            round=self.round,
            images=int(self.completed.sum()),
            labels=int((~self.completed[self.image]).sum()),
            simulated=simulated,
        )

    def over(self, labels: Labels, images: Ints) -> Labels:
        """The labels of these images, as the answers correct and complete them."""
        return labels.updated(self.labels[images]) if len(self) else labels


def newest_answers(store: Store) -> Answers:
    return _standing(store, store.count(Sheet))


def seen_answers(store: Store, stamp: Answered | None) -> Answers:
    return _standing(store, stamp.sheets if stamp else 0)


def new_sheet(store: Store, round: int, answers: Sequence[Answer] = ()) -> Sheet:
    photos = store.dataset.photos
    images = sorted({answer.image for answer in answers})
    return Sheet(
        key=uuid.uuid4().hex,
        round=round,
        time=time.time(),
        answers=tuple(answers),
        fingerprints=tuple((row, mark) for row in images if (mark := fingerprint(photos[row]))),
    )


def add_sheets(store: Store, sheets: Iterable[Sheet]) -> None:
    """All of them or none."""
    with store.database.transaction() as connection:
        store.check_present()
        rows = ((store.id, *sheet.address, msgspec.json.encode(sheet)) for sheet in sheets)
        connection.executemany("INSERT INTO records VALUES (?, ?, ?, ?, 0)", rows)


def fingerprint(photo: str) -> str:
    """SIZE:HASH, or nothing if it cannot be read."""
    with suppress(OSError), Path(photo).open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return f"{file.tell()}:{content}"
    return ""


def not_undone(sheets: Iterable[Sheet]) -> list[Sheet]:
    sheets = list(sheets)
    undone = {key for sheet in sheets for key in sheet.undoes}
    return [sheet for sheet in sheets if sheet.answers and sheet.key not in undone]


@lru_cache(maxsize=8)
def _standing(store: Store, written: int) -> Answers:
    sheets = not_undone(store.all(Sheet)[:written] if written else ())
    standing: dict[tuple[int, int], tuple[bool, int]] = {}
    for place, sheet in enumerate(sheets):
        for image, label, present, implied in sheet.answers:
            if present is None:
                standing.pop((image, label), None)
            elif not (implied and (image, label) in standing):
                standing[image, label] = present, place
    rows = [(*where, *what) for where, what in sorted(standing.items())]
    images, labels, values, places = np.array(rows, np.int64).reshape(-1, 4).T
    return Answers(store, written, sheets, images, labels, values.astype(bool), places)
