"""`Lab`'s calls that train, choose and use a dataset's current model."""

import pandas as pd

from spml_core.api.base import Calls
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.tagging import predicting, quality, retraining, review
from spml_core.tagging.current_model import find_model
from spml_core.tagging.predictions import Photos, Predictions
from spml_core.tagging.quality import Quality
from spml_core.tagging.review import Review


class PredictCalls(Calls):
    def retrain(
        self,
        name: str,
        *,
        run: str | None = None,
        model: str | None = None,
        scheduler: str | None = None,
    ) -> str:
        """Train the current model again on the newest photographs, classes and answers.

        If there is no model yet, this trains a first one. The result becomes the current model.

        Args:
            name: The dataset.
            run: The key of a run whose method to use instead of the current model's.
            model: Start anew with "linear", "regions" or "regions-names".
            scheduler: The address of a Dask scheduler to train on.

        Returns:
            The key of the new model's run.

        Example:
            lab.retrain("team")
        """
        settings = TrainingSettings(options=self._options(), scheduler=scheduler)
        plan = retraining.plan_retraining(self._store(name), settings, run=run, model=model)
        self._carry_out(plan)
        return plan.finished()[0].key

    def choose_model(self, name: str, run: str) -> Quality:
        """Make a stored run the current model, which tags, asks questions and is retrained.

        Args:
            name: The dataset.
            run: The run's key, from `train`, `runs` or `quality_history`.

        Returns:
            The model's quality.

        Example:
            lab.choose_model("demo", lab.find_run("demo", "an", "full", 0))
        """
        return quality.quality(retraining.choose_model(self._store(name), run))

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
        """List the training labels that are most probably missing, for annotators to check.

        Args:
            name: The dataset.
            length: How many labels to list.
            per_class: List this many of each class instead, which teaches a model more.
            study: Rank by a run of the study with this title, and not by the current model.
            run: Rank by the run with this key.
            wanted: Rank by a run with this `loss`, `bias`, `seed` or `full_fraction`.

        Returns:
            The list. Its `table` has a row for each label.

        Example:
            lab.review("team", per_class=12).table
        """
        store = self._store(name)
        found = review.find_run(store, study, key=run, **wanted)
        return review.review(store, found, length, per_class)

    def quality(self, name: str, *, run: str | None = None) -> Quality:
        """Measure how accurate the current model's tags are.

        Args:
            name: The dataset.
            run: The key of another run to measure.

        Returns:
            `f1`, `precision` and `recall` with 95% intervals, each class's threshold in `classes`,
            and in `changes` what has changed since the model was trained.

        Example:
            print(lab.quality("team").describe())
        """
        return quality.quality(find_model(self._store(name), run))

    def quality_history(self, name: str, *, run: str | None = None) -> pd.DataFrame:
        """List what each model scored while it was the current one.

        Args:
            name: The dataset.
            run: End the list at the run with this key.

        Returns:
            A row for each model, oldest first: its `run`, the answers that it was trained on
            (`images_labelled`, `labels_checked`, `simulated`), and `f1` from `low` to `high`.
            `true_f1` is its F1 by the full labels, where those were hidden from it.

        Example:
            lab.quality_history("team")[["labels_checked", "f1"]]
        """
        return quality.history(find_model(self._store(name), run))

    def predict(self, name: str, photos: Photos, *, run: str | None = None) -> Predictions:
        """Tag photographs with the current model.

        Args:
            name: The dataset.
            photos: A file or a folder, or a list of them. Folders are searched with subfolders.
            run: The key of another run to tag with.

        Returns:
            The tags and probabilities. Files that were not tagged are listed there, by cause.

        Example:
            lab.predict("team", "new-photos").table()
        """
        plan = predicting.plan_prediction(find_model(self._store(name), run), photos)
        self._carry_out(plan)
        return plan.result()

    def completed_labels(self, name: str, *, run: str | None = None) -> pd.DataFrame:
        """List the dataset's labels, with those that the current model adds.

        Args:
            name: The dataset.
            run: The key of another run to complete them with.

        Returns:
            A row for each label that is present: `file_name`, `class`, `probability`, `split`, and
            its `source`, which is "given", "answer" or "model".

        Example:
            lab.completed_labels("team").query("source == 'model'")
        """
        return predicting.completed_labels(find_model(self._store(name), run))

    def model_file(self, name: str, *, run: str | None = None) -> bytes:
        """Export the current model with its classes and thresholds.

        Args:
            name: The dataset.
            run: The key of another run to export.

        Returns:
            The content of an .npz file, which `Tagger.load` can use without a workspace.

        Example:
            Path("model.npz").write_bytes(lab.model_file("team"))
        """
        return predicting.tagger(find_model(self._store(name), run)).to_bytes()
