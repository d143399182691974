"""`Lab`'s calls on the labels that annotators should check."""

from spml_core.studies.answers import review
from spml_core.studies.answers.review import Review
from spml_core.studies.base import Calls


class AnswerCalls(Calls):
    def review(
        self,
        name: str,
        length: int = review.LENGTH,
        *,
        study: str | None = None,
        run: str | None = None,
        **wanted: object,
    ) -> Review:
        """The training labels most probably missing, by the least labelled and best run.

        `run` names one by its key, and `loss`, `bias`, `seed` or `full_fraction` narrow the choice.
        """
        store = self._store(name)
        return review.review(store, review.find_run(store, study, key=run, **wanted), length)
