"""`Lab`'s calls on what people name."""

from dataclasses import replace
from pathlib import Path

from spml_core.api.base import Calls
from spml_core.pipeline.labels import evidence
from spml_core.pipeline.labels.evidence import Fit, saved_fit
from spml_core.studies.annotators import AnnotatorStudy, find_people, save_fit, study


class AnnotatorCalls(Calls):
    def annotators(
        self, name: str, *, pilot: str | Path | None = None, save_for: str | None = None
    ) -> AnnotatorStudy:
        """Score the biases against the captions, or a pilot: an imported label set or a CSV.

        With `save_for`, a fit to these people becomes the `fitted` bias of that dataset.
        """
        people = find_people(self._store(name), pilot)
        found = study(people, self._options())
        if not save_for:
            return found
        earlier, saved = self.saved_fit(save_for), save_fit(people, self._store(save_for))
        return replace(found, saved=saved, replaced=None if earlier == saved else earlier)

    def saved_fit(self, name: str) -> Fit | None:
        return saved_fit(self._store(name))

    def vocabulary(self, name: str) -> str:
        """The words by which the dataset's captions are matched to its classes."""
        return evidence.vocabulary_text(self._store(name))

    def set_vocabulary(self, name: str, path: str | Path | None) -> None:
        """Use an edited copy from now on; with None, the built-in one."""
        evidence.set_vocabulary(self._store(name), Path(path) if path else None)
