"""What is measured on one class's scores. A measure that is undefined is NaN, never 0."""

from collections.abc import Mapping, Sequence
from math import isnan, nan
from statistics import fmean
from typing import SupportsFloat

import numpy as np
import pandas as pd

from spml_core.arrays import Array, Bools, Floats
from spml_core.studies.missing.shares import check_share

MEASURES = ("map", "auroc", "precision", "recall", "mean_risk")


def auroc(labels: Bools, scores: Floats) -> float:
    """The chance that a positive outscores a negative, with ties counted as half.

    scikit-learn's takes 20 times as long, and one move of a slider needs a hundred of these.
    """
    positives, negatives = np.sort(scores[labels]), np.sort(scores[~labels])
    below, not_above = negatives.searchsorted(positives), negatives.searchsorted(positives, "right")
    return ratio((below + not_above).sum() / 2, len(positives) * len(negatives))


def at_threshold(labels: Bools, scores: Floats, threshold: float) -> dict[str, float]:
    check_share("The threshold", threshold)
    predicted = scores >= threshold
    hits, count = np.count_nonzero(predicted & labels), np.count_nonzero(predicted)
    return {
        "precision": ratio(hits, count),
        "recall": ratio(hits, np.count_nonzero(labels)),
        "false_positive_rate": ratio(count - hits, np.count_nonzero(~labels)),
        "mean_risk": float(scores.mean()),
        "predicted_positives": int(count),
    }


def over_repeats(repeats: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Each value's mean, and each measure's `_low` and `_high`, over the repeats that have one."""
    known = {
        name: [row[name] for row in repeats if not isnan(row[name])] or [nan] for name in repeats[0]
    }
    summary = {name: fmean(values) for name, values in known.items()}
    for name in MEASURES:
        if name in known:
            summary |= {f"{name}_low": min(known[name]), f"{name}_high": max(known[name])}
    return summary


def histogram(labels: Bools, scores: Floats, bins: int = 25) -> pd.DataFrame:
    """The share of the positives, and of the negatives, in each band of scores."""
    edges = np.linspace(0, 1, bins + 1)
    shares = {
        name: np.histogram(scores[rows], edges)[0] / rows.sum()
        for name, rows in (("positives", labels), ("negatives", ~labels))
    }
    return pd.DataFrame({"score": (edges[:-1] + edges[1:]) / 2} | shares)


def operating_points(labels: Bools, scores: Floats, most: int = 150) -> pd.DataFrame:
    """Points of the ROC and precision-recall curves, evenly spread along the first."""
    order = scores.argsort()[::-1]
    hits, count = labels[order].cumsum(), np.arange(1, len(order) + 1)
    recall, false_rate = hits / hits[-1], (count - hits) / (count - hits)[-1]
    ends = np.flatnonzero(np.diff(scores[order], append=-1))  # tied scores pass together
    kept = ends[np.unique((recall + false_rate)[ends].searchsorted(np.linspace(0, 2, most)))]
    return pd.DataFrame(
        {
            "threshold": scores[order[kept]],
            "false_positive_rate": false_rate[kept],
            "recall": recall[kept],
            "precision": (hits / count)[kept],
        }
    )


def reliability(labels: Bools, scores: Floats, bins: int = 6) -> dict[str, Array]:
    """For each band of scores that has rows: their mean, and the share that is truly positive."""
    band = np.minimum((scores * bins).astype(int), bins - 1)
    rows = np.bincount(band)
    used = rows > 0
    return {
        "predicted": np.bincount(band, scores)[used] / rows[used],
        "observed": np.bincount(band, labels)[used] / rows[used],
        "rows": rows[used],
    }


def ratio(part: SupportsFloat, whole: SupportsFloat) -> float:
    return float(part) / float(whole) if whole else nan
