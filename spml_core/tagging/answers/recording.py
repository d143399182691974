"""Taking answers in, from people or a simulated annotator; taking them back; listing them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import pandas as pd
from msgspec.structs import replace

from spml_core.arrays import Ints
from spml_core.errors import UserError, look_up
from spml_core.text import counted
from spml_core.workspace.answers import (
    Answer,
    Answers,
    Sheet,
    add_sheets,
    new_sheet,
    newest_answers,
)
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store


@dataclass(frozen=True)
class Totals:
    answers: int
    present: int
    absent: int
    rounds: int
    fully_labelled_images: int
    simulated: bool

    def describe(self) -> str:
        if not self.answers:
            return "There are no answers."
        return (
            f"{counted(self.answers, 'answer')} in {counted(self.rounds, 'round')}: "
            f"{self.present:,} present and {self.absent:,} absent. "
            f"They label {counted(self.fully_labelled_images, 'image')} fully."
            + " A simulated annotator gave some or all of them."
            * self.simulated
        )


@dataclass(frozen=True)
class Receipt:
    """What one file, click or undoing did."""

    round: int
    present: int  # of those given now, repeated ones included
    absent: int
    new: int
    changed: int  # earlier answers that were corrected
    withdrawn: int
    total: Totals
    unanswered: int = 0
    skipped: int = 0
    notes: list[str] = field(default_factory=list)

    def describe(self) -> str:
        counts = {"present": self.present, "absent": self.absent, "unanswered": self.unanswered}
        counts |= {"new": self.new, "corrected": self.changed, "taken back": self.withdrawn}
        said = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
        if not (self.new or self.changed or self.withdrawn):
            return f"{said}. Nothing changed.".lstrip(". ")
        return f"Round {self.round}: {said}."


def record(
    store: Store, answers: Sequence[Answer], *, file: str = "", simulated: bool = False
) -> Receipt:
    """A file or a simulated annotator is a round, and so are all clicks until the next training."""
    before = newest_answers(store)
    round = before.round + (bool(file or simulated) or not _round_is_open(store, before))
    sheet = replace(new_sheet(store, round, answers), file=file, simulated=simulated)
    if any(_is_news(before, answer) for answer in answers):
        add_sheets(store, [sheet])
    return _receipt(before, sheet, answers)


def undo(store: Store, rounds: Sequence[int] = ()) -> Receipt:
    """Take back whole rounds, or by default what was answered last. What it corrected returns."""
    before = newest_answers(store)
    if not before.sheets:
        raise UserError(f"{store.name!r} has no answers to undo.")
    for round in rounds:
        look_up("round", str(round), {str(sheet.round): sheet for sheet in before.sheets})
    going = [sheet for sheet in before.sheets if sheet.round in rounds] or before.sheets[-1:]
    sheet = replace(new_sheet(store, going[-1].round), undoes=tuple(each.key for each in going))
    add_sheets(store, [sheet])
    return _receipt(before, sheet)


def totals(answers: Answers) -> Totals:
    return Totals(
        answers=len(answers),
        present=int(answers.present.sum()),
        absent=int((~answers.present).sum()),
        rounds=len({sheet.round for sheet in answers.sheets}),
        fully_labelled_images=int(answers.completed.sum()),
        simulated=bool(answers.stamp and answers.stamp.simulated),
    )


def answer_table(answers: Answers) -> pd.DataFrame:
    """A row for each answer that stands. As a CSV it can be read back."""
    dataset = answers.store.dataset
    sheets = pd.DataFrame(map(_about, answers.sheets), columns=["round", "source", "time"])
    table = {
        "file_name": [dataset.file_names[row] for row in answers.image],
        "image_id": [dataset.image_ids[row] for row in answers.image],
        "class": [dataset.classes[label] for label in answers.label],
        "present": np.where(answers.present, "yes", "no"),
    }
    return pd.DataFrame(table).join(sheets.iloc[answers.sheet].reset_index(drop=True))


def round_table(answers: Answers) -> pd.DataFrame:
    """Columns: round, source, time, and how many of its answers stand as present and absent."""
    table = pd.DataFrame(map(_about, answers.sheets), columns=["round", "source", "time"])
    for name, which in (("present", answers.present), ("absent", ~answers.present)):
        table[name] = np.bincount(answers.sheet[which], minlength=len(table))
    summed = {"source": "first", "time": "last", "present": "sum", "absent": "sum"}
    return table.groupby("round", as_index=False).agg(summed)


def _about(sheet: Sheet) -> tuple[int, str, str]:
    source = "simulated annotator" if sheet.simulated else sheet.file or "entered directly"
    return sheet.round, source, f"{datetime.fromtimestamp(sheet.time, UTC):%Y-%m-%d %H:%M} UTC"


def _round_is_open(store: Store, answers: Answers) -> bool:
    if not answers.sheets or answers.sheets[-1].file or answers.sheets[-1].simulated:
        return False
    stamps = (run.spec.study.answers for run in store.all(Run))
    return not any(stamp and stamp.round == answers.round for stamp in stamps)


def _is_news(standing: Answers, answer: Answer) -> bool:
    where, labels = (answer.image, answer.label), standing.labels
    if not (labels.present[where] or labels.absent[where]):
        return answer.present is not None
    return not answer.implied and answer.present != bool(labels.present[where])


def _receipt(before: Answers, sheet: Sheet, answers: Sequence[Answer] = ()) -> Receipt:
    after = newest_answers(before.store)
    old, now = before.labels, after.labels
    return Receipt(
        round=sheet.round,
        present=sum(answer.present is True for answer in answers),
        absent=sum(answer.present is False for answer in answers),
        new=int((now.known & old.unknown).sum()),
        changed=int((now.present & old.absent | now.absent & old.present).sum()),
        withdrawn=int((old.known & now.unknown).sum()),
        total=totals(after),
    )


def can_simulate(store: Store) -> bool:
    return bool(store.dataset.labels.fully_labelled[store.dataset.splits.rows].all())


def simulate(store: Store, images: Ints, labels: Ints) -> Receipt:
    """An annotator who never errs answers each image and class, in any shapes that broadcast."""
    images, labels = (each.ravel() for each in np.broadcast_arrays(images, labels))
    if not can_simulate(store):
        raise UserError(
            f"A simulated annotator answers from full labels, and those of {store.name!r} are "
            "unknown. Try it on the demo."
        )
    truth = store.dataset.labels.present[images, labels]
    lines = zip(images.tolist(), labels.tolist(), truth.tolist(), strict=True)
    answers = [Answer(*line, implied=True) for line in lines]  # so as to overrule no person
    return record(store, answers, simulated=True)
