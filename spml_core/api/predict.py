"""`Lab`'s calls that put a trained model to use. `run` is a key; by default, the best run."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from spml_core.api.base import Calls
from spml_core.arrays import Ints
from spml_core.errors import UserError
from spml_core.pipeline.runs.planning import TrainingPlan
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.tagging import quality, retraining, review
from spml_core.tagging.predict import tagging
from spml_core.tagging.predict.tagging import PredictionPlan
from spml_core.tagging.predictions import Photos, Predictions, find_photos
from spml_core.tagging.quality import Quality
from spml_core.tagging.review import Review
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

    def review(
        self,
        name: str,
        length: int = review.LENGTH,
        *,
        per_class: int | None = None,
        study: str | None = None,
        run: str | None = None,
        **wanted: object,
    ) -> Review:
        """The training labels most probably missing, by the least labelled and best run.

        `per_class` lists so many of each class, which teaches a model more than one long list.
        `run` names one by its key, and `loss`, `bias`, `seed` or `full_fraction` narrow the choice.
        """
        store = self._store(name)
        found = review.find_run(store, study, key=run, **wanted)
        return review.review(store, found, length, per_class)

    def plan_retraining(
        self,
        name: str,
        *,
        run: str | None = None,
        model: str | None = None,
        scheduler: str | None = None,
    ) -> TrainingPlan:
        """What `retrain` would do, to hand to `start`."""
        if run and model:
            raise UserError("A run has its model. Give a run to repeat, or a model to start anew.")
        store, request = (
            self._store(name),
            TrainingSettings(options=self._options(), scheduler=scheduler),
        )
        if not model and (run or review.reviewable(store.all(Run))):
            return retraining.plan_again(store, review.find_run(store, key=run), request)
        return retraining.plan_first(store, model, request)

    def retrain(
        self,
        name: str,
        *,
        run: str | None = None,
        model: str | None = None,
        scheduler: str | None = None,
    ) -> str:
        """Train the loop's run again on the newest answers, or a first one. Returns its key."""
        plan = self.plan_retraining(name, run=run, model=model, scheduler=scheduler)
        self._carry_out(plan)
        return self._store(name).put(plan.finished()[0]).key  # the newest, though stored before

    def _tagging(self, name: str, run: str | None) -> tuple[Store, Run]:
        return (store := self._store(name)), tagging.tagging_run(store, run)
