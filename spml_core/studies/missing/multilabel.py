"""The training experiment on a dataset's own labels: what is hidden, and what is measured."""

from collections.abc import Mapping

import numpy as np

from spml_core import metrics
from spml_core.arrays import Array, Floats
from spml_core.bias.pairs import make_pairs
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.labels import Labels
from spml_core.studies.missing.measures import ratio
from spml_core.studies.missing.mechanisms import hide_at_random, hide_smallest

SWEEP_MECHANISMS = {"random": "At random", "smallest": "Smallest first"}
THRESHOLDS = tuple(step / 20 for step in range(1, 20))


def recorded_labels(dataset: Dataset, mechanism: str, missing: float, seed: int) -> Labels:
    """The training positives that remain. An image may lose all of its own."""
    train, rng = dataset.splits.train, np.random.default_rng([seed, 4])
    present = dataset.labels.present[train]
    if mechanism == "random":
        kept = hide_at_random(present, missing, rng)
    else:
        kept = hide_smallest(present, missing, rng, _object_sizes(dataset)[train])
    return Labels.of(kept, fully_labelled=False)


def measure_classes(labels: Labels, logits: Floats, recorded: Labels) -> dict[str, Array]:
    """All that the curves need of one model: (L,) arrays, and (THRESHOLDS, L) counts."""
    risk = (1 + np.tanh(logits.astype(float) / 2)) / 2  # the sigmoid, without overflow
    counts = [
        ((predicted & labels.present).sum(axis=0), (predicted & labels.known).sum(axis=0))
        for predicted in (risk >= threshold for threshold in THRESHOLDS)
    ]
    hits, guesses = np.stack(counts, axis=1)
    return {
        "ap": 100 * metrics.average_precision(labels, logits),
        "auroc": metrics.auroc(labels, logits),
        "mean_risk": risk.mean(axis=0),
        "hits": hits,
        "predicted": guesses,
        "positives": labels.present.sum(axis=0),
        "recorded": recorded.present.sum(axis=0),
    }


def summarise(measured: Mapping[str, Array], classes: slice, threshold: float) -> dict[str, float]:
    """AP and AUROC are means over classes; precision and recall pool their image-class pairs."""
    check_threshold(threshold)
    at = THRESHOLDS.index(threshold), classes
    hits = measured["hits"][at].sum()
    return {
        "map": _mean_of_defined(measured["ap"][classes]),
        "auroc": _mean_of_defined(measured["auroc"][classes]),
        "precision": ratio(hits, measured["predicted"][at].sum()),
        "recall": ratio(hits, measured["positives"][classes].sum()),
        "mean_risk": float(measured["mean_risk"][classes].mean()),
    }


def check_threshold(threshold: float) -> None:
    if threshold not in THRESHOLDS:
        raise UserError(f"Choose a threshold from 0.05, 0.1, ... 0.95, not {threshold:g}.")


def _object_sizes(dataset: Dataset) -> Floats:
    """(N, L) a class's summed box area: as a share of its image, or in pixels without sizes."""
    pairs = make_pairs(dataset)
    unsized = (np.isnan(pairs.area_share) & ~np.isnan(pairs.area)).any()
    sizes = np.zeros(dataset.labels.present.shape, np.float32)
    sizes[pairs.image, pairs.label] = pairs.area if unsized else pairs.area_share
    return sizes


def _mean_of_defined(values: Floats) -> float:
    return ratio(np.nansum(values), np.count_nonzero(~np.isnan(values)))
