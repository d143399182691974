"""`Lab`'s calls for the pilot and for annotators' answers."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from spml_core.api.base import Calls
from spml_core.tagging import answer_files, answers, team_bias
from spml_core.tagging.answer_files import Empty
from spml_core.tagging.answers import Receipt, Said
from spml_core.tagging.current_model import current_model, stored_model
from spml_core.tagging.pilot import Pilot, choose_pilot
from spml_core.text import as_list
from spml_core.workspace.answers import newest_answers


class AnswerCalls(Calls):
    def pilot(self, name: str, size: int | None = None) -> Pilot:
        """Choose photographs to label fully, so that every class is likely to be among them.

        Parameters
        ----------
        name : the dataset.
        size : how many photographs. By default up to 300, or as many as are done already.

        Returns
        -------
        The pilot. Its `table` has `file_name` and a column for each class, to fill in and give
        to `import_answers`. Its `done` says which rows have been labelled.

        Examples
        --------
        >>> lab.pilot("team", 60).table.to_csv("pilot.csv", index=False)  # doctest: +SKIP
        """
        return choose_pilot(self._store(name), size)

    def import_answers(
        self,
        name: str,
        file: str | Path,
        *,
        empty: Empty | None = None,
        encoding: str | None = None,
    ) -> Receipt:
        """Take back a filled-in pilot or list of questions, as one round of answers.

        Parameters
        ----------
        name : the dataset.
        file : a CSV file or an Excel workbook. If it has a mistake, none of it is taken.
        empty : whether empty or unticked cells are "absent" or "unanswered". By default they are
            absent only in those rows of a pilot that have ticks.
        encoding : of a CSV file. It is detected by default.

        Returns
        -------
        The counts of what was read and changed. Its `notes` list what was skipped or repaired.

        Examples
        --------
        >>> print(lab.import_answers("team", "pilot.xlsx").describe())  # doctest: +SKIP
        Round 1: 71 present, 229 absent, 300 new.
        """
        return answer_files.import_answers(self._store(name), Path(file), empty, encoding)

    def answer(self, name: str, said: Iterable[Said], implied: Iterable[Said] = ()) -> Receipt:
        """Give, correct or take back single answers.

        Parameters
        ----------
        name : the dataset.
        said : triples of an image's file name, id or row; a class; and True for present, False
            for absent, or None to take the answer back.
        implied : triples that count only where nobody has answered before.

        Returns
        -------
        The counts of what changed.

        Examples
        --------
        >>> lab.answer("team", [("1.jpg", "dog", True)]).new  # doctest: +SKIP
        1
        """
        return answers.record_by_name(self._store(name), said, implied)

    def undo_answers(self, name: str, rounds: Sequence[int] | int = ()) -> Receipt:
        """Take answers back. Any earlier answers that they had corrected apply again.

        Parameters
        ----------
        name : the dataset.
        rounds : the rounds to take back. By default, the last file or click is taken back.

        Returns
        -------
        The counts of what changed.

        Examples
        --------
        >>> lab.undo_answers("team", 2).withdrawn  # doctest: +SKIP
        96
        """
        return answers.undo(self._store(name), as_list("rounds", rounds, int))

    def redo_answers(self, name: str) -> Receipt:
        """Bring back what the last undo took back. Answers given since still take precedence.

        Parameters
        ----------
        name : the dataset.

        Returns
        -------
        The counts of what changed.

        Examples
        --------
        >>> lab.redo_answers("team").new  # doctest: +SKIP
        96
        """
        return answers.redo(self._store(name))

    def answers(self, name: str) -> pd.DataFrame:
        """List the answers that stand after all corrections.

        Parameters
        ----------
        name : the dataset.

        Returns
        -------
        A row for each answer, with `file_name`, `image_id`, `class`, `present` ("yes" or "no"),
        `round`, `source` and `time`. Saved as a CSV, it can be given to `import_answers`.

        Examples
        --------
        >>> lab.answers("team").query("present == 'yes'")["class"].value_counts()  # doctest: +SKIP
        """
        return answers.answer_table(newest_answers(self._store(name)))

    def team_bias(self, name: str, *, run: str | None = None) -> pd.DataFrame:
        """Measure on the pilot how often each class was labelled when it was there.

        Parameters
        ----------
        name : the dataset.
        run : the key of a run whose simulated labels stand for the team's. By default, the
            current model.

        Returns
        -------
        A row for each class, the most neglected first, and none without a pilot. `named_share`
        is the share of its images that were labelled with it, between `low` and `high` (95%).
        `unbiased_share` is what random choices would give, and `verdict` compares the two.

        Examples
        --------
        >>> lab.team_bias("team").query("verdict == 'passed over'")  # doctest: +SKIP
        """
        store = self._store(name)
        model = stored_model(store, run) if run else current_model(store)
        return team_bias.team_bias(store, model.run if model else None)
