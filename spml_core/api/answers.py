"""`Lab`'s calls on the pilot, the labels to check, and the answers."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd

from spml_core.api.base import Calls
from spml_core.errors import UserError, look_up
from spml_core.pipeline.thumbnails import Shot, shots
from spml_core.tagging import review
from spml_core.tagging.answers import pilot, recording, team_bias
from spml_core.tagging.answers.answer_files import Empty, read_answers
from spml_core.tagging.answers.marking import with_region
from spml_core.tagging.answers.pilot import Pilot
from spml_core.tagging.answers.recording import Receipt, Totals
from spml_core.tagging.current_model import current_model, find_model, stored_model
from spml_core.tagging.review import PER_CLASS
from spml_core.text import as_list
from spml_core.workspace.answers import Answer, newest_answers
from spml_core.workspace.outputs import note_inputs
from spml_core.workspace.runs import Run, validation_assumed

# An image's file name, id or row; a class; and whether it is present, or None to take that back.
Said = tuple[str | int, str, bool | None]


class AnswerCalls(Calls):
    def pilot(self, name: str, size: int | None = None) -> Pilot:
        """Images to label fully, chosen so that each class is likely to be in them. Up to 300."""
        return pilot.choose_pilot(self._store(name), size)

    def needs_pilot(self, name: str, *, run: str | None = None) -> bool:
        """Whether the loop's next step is the pilot: its run had no full labels to go by."""
        model = stored_model(self._store(name), run) if run else find_model(self._store(name))
        return validation_assumed(model.origin, model.run.spec) and not self.pilot(name).done.all()

    def questions(
        self, name: str, per_class: int = PER_CLASS, *, run: str | None = None
    ) -> pd.DataFrame:
        """A run's round so far: file_name, row, class, and `answer` (True, False or None)."""
        store = self._store(name)
        return review.questions(store, review.find_run(store, key=run), per_class)

    def marked_shots(
        self, name: str, rows: Sequence[int], class_name: str, *, run: str
    ) -> list[Shot]:
        """Photographs for a page, each with the region in which the run sees the class."""
        store = self._store(name)
        found, photographs = stored_model(store, run).run, shots(self._workspace, store, rows, 480)
        return [with_region(shot, store, found, class_name) for shot in photographs]

    def known_present(self, name: str, row: int, *, run: str | None = None) -> list[str]:
        """The classes that the team has named or answered for an image."""
        store = self._store(name)
        given = team_bias.team_labels(store, stored_model(store, run).run if run else None)
        present = given.updated(newest_answers(store).labels).present[row]
        return list(compress(store.dataset.classes, present))

    def import_answers(
        self,
        name: str,
        file: str | Path,
        *,
        empty: Empty | None = None,
        encoding: str | None = None,
    ) -> Receipt:
        """Take back a filled-in pilot or list, whole or not at all."""
        store, path = self._store(name), Path(file)
        if empty is not None:
            look_up("meaning of an empty cell", empty, {"absent": 0, "unanswered": 0})
        read = read_answers(path, store.dataset, empty, encoding)
        receipt = recording.record(store, read.answers, file=path.name)
        note_inputs(store, path)
        return replace(receipt, unanswered=read.unanswered, skipped=read.skipped, notes=read.notes)

    def answer(self, name: str, said: Iterable[Said], implied: Iterable[Said] = ()) -> Receipt:
        """Give or correct answers. `implied` ones count only where nobody has answered before."""
        store = self._store(name)
        dataset, answers = store.dataset, []
        labels = {each: label for label, each in enumerate(dataset.classes)}
        for weak, lines in ((False, said), (True, implied)):
            for image, class_name, present in lines:
                row = dataset.find(image) if isinstance(image, str) else int(image)
                if not 0 <= row < len(dataset) or present not in (True, False, None):
                    raise UserError(
                        f"An answer takes one of the {len(dataset):,} images and True, False or "
                        f"None, not {image!r} and {present!r}."
                    )
                value = None if present is None else bool(present)
                answers.append(Answer(row, look_up("class", class_name, labels), value, weak))
        return recording.record(store, answers)

    def undo_answers(self, name: str, rounds: Sequence[int] | int = ()) -> Receipt:
        """Take back whole rounds, or by default the last file or click."""
        return recording.undo(self._store(name), as_list("rounds", rounds, int))

    def answers(self, name: str) -> pd.DataFrame:
        """A row for each answer that stands, with its round."""
        return recording.answer_table(newest_answers(self._store(name)))

    def answer_rounds(self, name: str) -> pd.DataFrame:
        return recording.round_table(newest_answers(self._store(name)))

    def answer_totals(self, name: str) -> Totals:
        return recording.totals(newest_answers(self._store(name)))

    def simulate_pilot(self, name: str, size: int | None = None) -> Receipt:
        """Where the full labels are known: a simulated annotator labels the pilot."""
        store, rows = self._store(name), self.pilot(name, size).rows
        return recording.simulate(store, rows[:, None], np.arange(len(store.dataset.classes)))

    def simulate_answers(
        self, name: str, per_class: int = PER_CLASS, *, run: str | None = None
    ) -> Receipt:
        """Where the full labels are known: a simulated annotator answers a round of questions."""
        store = self._store(name)
        asked = review.review(store, review.find_run(store, key=run), per_class=per_class)
        return recording.simulate(store, asked.rows, asked.labels)

    def simulate_round(self, name: str, *, run: str | None = None) -> Receipt:
        """The loop's next step: the pilot, or else questions."""
        if self.needs_pilot(name, run=run):
            return self.simulate_pilot(name)
        return self.simulate_answers(name, run=run)

    def team_bias(self, name: str, *, run: str | None = None) -> pd.DataFrame:
        """How often the team named each class that its pilot holds, against chance."""
        store = self._store(name)
        return team_bias.team_bias(
            store, stored_model(store, run).run if run else self.loop_run(name)
        )

    def loop_run(self, name: str, run: str | None = None) -> Run | None:
        """The run that asks the questions and is trained again; None before there is one."""
        store = self._store(name)
        model = stored_model(store, run) if run else current_model(store)
        return model.run if model else None
