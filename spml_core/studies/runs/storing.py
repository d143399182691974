"""A finished search, scored on the test split and stored as a run."""

import numpy as np

from spml_core import metrics
from spml_core.arrays import Floats
from spml_core.training.state import Features, Search, score
from spml_core.workspace.runs import Run, RunSpec
from spml_core.workspace.store import Store


def store_run(
    store: Store, spec: RunSpec, search: Search, features: Features, threshold: float
) -> Run:
    dataset, winner = store.dataset, search.winner()
    assert winner is not None and winner.best is not None
    labels, scores = dataset.labels.present[dataset.splits.test], score(winner.best, features.test)
    test_ap, aurocs = metrics.average_precision(labels, scores), metrics.auroc(labels, scores)
    predicted = scores >= np.log(threshold / (1 - threshold))
    precision, recall = metrics.precision_and_recall(labels, predicted)
    missing_rate = None
    if dataset.labels.fully_labelled[dataset.splits.train].all():
        truth = dataset.labels.present[dataset.splits.train]
        missing_rate = float((truth & ~search.named).sum() / truth.sum())
    run = Run(
        key=spec.key,
        spec=spec,
        candidates=tuple(head.candidate for head in search.heads),
        chosen=search.heads.index(winner),
        diverged=tuple(i for i, head in enumerate(search.heads) if head.status == "diverged"),
        epoch=int(np.argmax(winner.val_maps)) + 1,
        val_map=max(winner.val_maps),
        test_map=100 * float(np.nanmean(test_ap)),
        auroc=None if np.isnan(aurocs).all() else float(np.nanmean(aurocs)),
        threshold=threshold,
        precision=precision,
        recall=recall,
        missing_rate=missing_rate,
    )
    arrays = {
        "weights": winner.best,
        "test_ap": 100 * test_ap,
        "losses": _padded([head.losses for head in search.heads]),
        "val_maps": _padded([head.val_maps for head in search.heads]),
    }
    return store.put(run, arrays)


def _padded(curves: list[list[float]]) -> Floats:
    longest = max(map(len, curves))
    return np.array([curve + [np.nan] * (longest - len(curve)) for curve in curves])
