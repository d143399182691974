"""`Lab`'s calls that put a trained model to use. `run` is a key; by default, the best run."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from spml_core.api.base import Calls
from spml_core.arrays import Ints
from spml_core.tagging.predict import quality, tagging
from spml_core.tagging.predict.predictions import Photos, Predictions, find_photos
from spml_core.tagging.predict.quality import Quality
from spml_core.tagging.predict.tagging import PredictionPlan
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store


class PredictCalls(Calls):
    def predict(self, name: str, photos: Photos, *, run: str | None = None) -> Predictions:
        """Tag files or folders. A photograph that cannot be read is listed in `problems`."""
        self._carry_out(plan := self.plan_prediction(name, photos, run=run))
        return plan.result()

    def plan_prediction(
        self, name: str, photos: Photos, *, run: str | None = None, within: Path | None = None
    ) -> PredictionPlan:
        """What `predict` would do, to hand to `start`. Nothing outside `within` is read."""
        return PredictionPlan(*self._tagging(name, run), *find_photos(photos, within))

    def plan_uploads(
        self, name: str, uploads: Iterable[tuple[str, bytes]], *, run: str | None = None
    ) -> PredictionPlan:
        """The same for photographs in memory, each with its file name."""
        store, found = self._tagging(name, run)
        kept = {tagging.keep_upload(store, *upload): upload[0] for upload in uploads}
        return PredictionPlan(store, found, list(kept.values()), list(kept))

    def examples(
        self, name: str, count: int = 12, *, run: str | None = None
    ) -> tuple[Ints, Predictions]:
        """The rows of some test images, and what the run says of them."""
        return tagging.held_out_examples(*self._tagging(name, run), count)

    def quality(self, name: str, *, run: str | None = None) -> Quality:
        """A run's thresholds and prevalences, and its F1 with an interval where that is known."""
        return quality.quality(*self._tagging(name, run))

    def quality_history(self, name: str, *, run: str | None = None) -> pd.DataFrame:
        """F1 against the answers that this model was trained on, a row for each time."""
        return quality.history(*self._tagging(name, run))

    def completed_labels(self, name: str, *, run: str | None = None) -> pd.DataFrame:
        """Every label that is present, with its `source`: given, answer or model."""
        return tagging.completed_labels(*self._tagging(name, run))

    def model_file(self, name: str, *, run: str | None = None) -> bytes:
        """One .npz file, which `Tagger.load` uses with no workspace."""
        return tagging.tagger(*self._tagging(name, run)).to_bytes()

    def _tagging(self, name: str, run: str | None) -> tuple[Store, Run]:
        return (store := self._store(name)), tagging.tagging_run(store, run)
