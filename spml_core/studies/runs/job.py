"""The training job: each run is scored on the test split and stored as it finishes."""

from functools import partial

import numpy as np

from spml_core import metrics
from spml_core.arrays import Floats
from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.plugins import Plugin, all_losses
from spml_core.studies.runs.groups import Assignment, train_all
from spml_core.training.features import FeatureSplits
from spml_core.training.models import MODELS
from spml_core.training.state import RunState
from spml_core.workspace.runs import (
    Run,
    by_identity,
    scored_on,
    scoring_labels,
    training_labels,
    validation_assumed,
    validation_labels,
)
from spml_core.workspace.specs import RunSpec
from spml_core.workspace.store import Store


class Train(Task, frozen=True, kw_only=True):
    runs: tuple[RunSpec, ...]
    plugin: Plugin | None = None
    scheduler: str | None = None

    def run(self, context: Context) -> None:
        store, losses = context.store, all_losses(self.plugin)
        stored = by_identity(store.all(Run))
        assignments = [
            Assignment(
                key=spec.key,
                method=spec.method,
                seed=spec.seed,
                legend={"run": _title(spec), "bias": spec.bias},
                stored=spec.identity in stored,
                labels=partial(training_labels, store, spec),
                val_labels=partial(validation_labels, store, spec),
                val_assumed=validation_assumed(store, spec),
                finish=partial(
                    store_run,
                    store,
                    spec,
                    MODELS[spec.method.model].threshold(losses[spec.method.loss]),
                ),
            )
            for spec in self.runs
        ]
        train_all(assignments, self.runs[0].study, context, self.scheduler, self.plugin)


def store_run(
    store: Store, spec: RunSpec, threshold: float, run: RunState, features: FeatureSplits
) -> Run:
    winner, labels = run.winner(), scoring_labels(store, "test")
    assert winner is not None
    scores = run.scores.get("test")
    if scores is None:
        scores = MODELS[spec.method.model].score(winner.best, features.test)
    test_ap, aurocs = metrics.average_precision(labels, scores), metrics.auroc(labels, scores)
    predicted = scores >= np.log(threshold / (1 - threshold))
    precision, recall = metrics.precision_and_recall(labels, predicted)
    truth, missing_rate = store.dataset.labels[store.dataset.splits.train], None
    if truth.fully_labelled.all():
        missing_rate = float((truth.present & ~run.labels.present).sum() / truth.present.sum())
    record = Run(
        key=spec.key,
        spec=spec,
        candidates=tuple(each.settings for each in run.candidates),
        chosen=run.candidates.index(winner),
        diverged=tuple(i for i, each in enumerate(run.candidates) if each.status == "diverged"),
        epoch=winner.best_epoch,
        val_map=winner.val_map,
        test_map=100 * float(np.nanmean(test_ap)),
        auroc=None if np.isnan(aurocs).all() else float(np.nanmean(aurocs)),
        threshold=threshold,
        precision=precision,
        recall=recall,
        missing_rate=missing_rate,
        scored_on=scored_on(store),
        weights=tuple(winner.best),
        scores=tuple(run.scores),
        findings=run.findings,
    )
    arrays = {
        "test_ap": 100 * test_ap,
        "losses": _padded([each.losses for each in run.candidates]),
        "val_maps": _padded([each.val_maps for each in run.candidates]),
    }
    kept = {f"{split}_scores": scores for split, scores in run.scores.items()}
    return store.put(record, winner.best | kept | arrays)


def _padded(curves: list[list[float]]) -> Floats:
    longest = max(map(len, curves))
    return np.array([curve + [np.nan] * (longest - len(curve)) for curve in curves])


def _title(spec: RunSpec) -> str:
    share = f" + {spec.full_fraction:.1%} full" if spec.full_fraction else ""
    return f"{spec.method.name} on {spec.bias}{share}, seed {spec.seed}"
