"""Is the gap between two cells real?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Floats
from spml_core.metrics import resampled_map
from spml_core.workspace.runs import Run, run_scores, scoring_labels
from spml_core.workspace.store import Store

RESAMPLES = 200


@dataclass(frozen=True)
class Difference:
    """First cell minus second in test mAP, with a 95% interval."""

    difference: float
    low: float
    high: float
    error_from_seeds: float | None  # None where a cell has one seed only
    error_from_images: float

    def verdict(self) -> str:
        text = f"{self.difference:+.1f} mAP, 95% interval {self.low:+.1f} to {self.high:+.1f}."
        if self.error_from_seeds is None:
            return (
                f"{text} A cell has one seed only, so this covers the sampling of test images "
                "alone and is too narrow. Train more seeds."
            )
        if self.low <= 0 <= self.high:
            return f"{text} It includes 0, so the gap could be noise."
        return f"{text} The gap is larger than seeds and the sampling of test images explain."


def compare(store: Store, first: Sequence[Run], second: Sequence[Run]) -> Difference:
    """Adds the variance over seeds (Welch) to that of a paired bootstrap over test images."""
    from scipy.stats import t

    labels = scoring_labels(store, "test")
    evenly = np.full(len(labels), 1 / len(labels))
    drawn = np.random.default_rng(0).multinomial(len(labels), evenly, RESAMPLES)
    counts = np.ascontiguousarray(drawn.T, np.float32)

    def resampled(runs: Sequence[Run]) -> Floats:
        maps = [resampled_map(labels, run_scores(store, run, "test"), counts) for run in runs]
        return np.asarray(np.mean(maps, axis=0))

    maps = [np.array([run.test_map for run in runs]) for runs in (first, second)]
    from_images = float(np.var(resampled(first) - resampled(second), ddof=1))
    parts = [(cell.var(ddof=1) / len(cell), len(cell) - 1) for cell in maps if len(cell) > 1]
    from_seeds = sum(variance for variance, _ in parts) if len(parts) == 2 else None
    parts = [(from_images, RESAMPLES - 1), *(parts if from_seeds else [])]
    total = sum(variance for variance, _ in parts)
    margin = 0.0
    if total:
        freedom = total**2 / sum(variance**2 / df for variance, df in parts)  # Satterthwaite
        margin = float(t.ppf(0.975, freedom) * np.sqrt(total))
    difference = float(maps[0].mean() - maps[1].mean())
    return Difference(
        difference,
        difference - margin,
        difference + margin,
        None if from_seeds is None else float(np.sqrt(from_seeds)),
        float(np.sqrt(from_images)),
    )
