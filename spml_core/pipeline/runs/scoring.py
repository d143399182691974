"""Measuring a run on the test split, and storing it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spml_core import metrics
from spml_core.arrays import Array, Floats
from spml_core.labels import Labels
from spml_core.training.features import FeatureSplits
from spml_core.training.state import RunState
from spml_core.workspace.runs import Run, scored_on, scoring_labels
from spml_core.workspace.specs import RunSpec
from spml_core.workspace.store import Store


def store_trained(
    store: Store, spec: RunSpec, threshold: float, run: RunState, features: FeatureSplits
) -> Run:
    """Store the best candidate of a run that has finished training, with all learning curves."""
    winner = run.winner()
    assert winner is not None
    if (test := run.scores.get("test")) is None:
        test = spec.method.traits.score(winner.best, features.test)
    searched = run.candidates if winner.best else []
    curves = {
        "losses": _padded([each.losses for each in searched]),
        "val_maps": _padded([each.val_maps for each in searched]),
    }
    return store_scored(
        store,
        spec,
        run.labels,
        run.scores,
        threshold,
        test=test,
        arrays=winner.best | curves,
        key=spec.key,
        candidates=tuple(each.settings for each in searched),
        chosen=run.candidates.index(winner),
        diverged=tuple(i for i, each in enumerate(searched) if each.status == "diverged"),
        epoch=winner.best_epoch,
        val_map=winner.val_map,
        weights=tuple(winner.best),
        findings=run.findings,
    )


def store_scored(
    store: Store,
    spec: RunSpec,
    training: Labels,
    kept: Mapping[str, Floats],
    threshold: float,
    *,
    test: Floats,
    arrays: Mapping[str, Array],
    **record: Any,
) -> Run:
    """Measure test scores, and store them as a run.

    Parameters
    ----------
    store, spec
        The version of the dataset, and the run's spec.
    training
        The labels that it was trained on.
    kept
        Scores to store with it, by split.
    threshold
        The probability at which precision and recall are measured.
    test
        The logits of the test images.
    arrays
        Further arrays to store, such as weights.
    **record
        The fields of `Run` that are not measured here.
    """
    labels = scoring_labels(store, "test")
    test_ap, aurocs = metrics.average_precision(labels, test), metrics.auroc(labels, test)
    predicted = test >= np.log(threshold / (1 - threshold))
    precision, recall = metrics.precision_and_recall(labels, predicted)
    truth, missing_rate = store.dataset.labels[store.dataset.splits.train], None
    if truth.fully_labelled.all():
        missing_rate = float((truth.present & ~training.present).sum() / truth.present.sum())
    run = Run(
        spec=spec,
        test_map=100 * float(np.nanmean(test_ap)),
        auroc=None if np.isnan(aurocs).all() else float(np.nanmean(aurocs)),
        threshold=threshold,
        precision=precision,
        recall=recall,
        missing_rate=missing_rate,
        scored_on=scored_on(store),
        scores=tuple(kept),
        **record,
    )
    scores = {f"{split}_scores": np.ascontiguousarray(each) for split, each in kept.items()}
    return store.put(run, {**arrays, **scores, "test_ap": 100 * test_ap})


def _padded(curves: list[list[float]]) -> Floats:
    padded = np.full((len(curves), max(map(len, curves), default=0)), np.nan)
    for row, curve in zip(padded, curves, strict=True):
        row[: len(curve)] = curve
    return padded
