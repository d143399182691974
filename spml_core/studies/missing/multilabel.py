"""The training experiment on a dataset's own labels: what is hidden, and what is measured."""

from collections.abc import Mapping

import numpy as np

from spml_core.arrays import Array, Floats
from spml_core.errors import UserError
from spml_core.pipeline.runs.sweep_job import THRESHOLDS
from spml_core.studies.missing.measures import ratio

SWEEP_MECHANISMS = {"random": "At random", "smallest": "Smallest first"}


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


def _mean_of_defined(values: Floats) -> float:
    return ratio(np.nansum(values), np.count_nonzero(~np.isnan(values)))
