"""The gap in mAP between two cells of a table, with its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spml_core.arrays import Floats
from spml_core.labels import Labels
from spml_core.metrics import mean_average_precision, resampled_map
from spml_core.studies.results.table import ResultTable
from spml_core.workspace.runs import Run, run_scores, scoring_labels
from spml_core.workspace.store import Store

RESAMPLES = 200


@dataclass(frozen=True)
class Difference:
    """The first cell's test mAP minus the second's, with a 95% confidence interval."""

    difference: float
    low: float
    high: float
    error_from_seeds: float | None  # None where a cell has one seed only
    error_from_images: float
    paired: bool  # by seed

    def verdict(self) -> str:
        shown = "+.2f" if self.high - self.low < 1 else "+.1f"
        text = (
            f"{self.difference:{shown}} mAP, 95% interval {self.low:{shown}} to {self.high:{shown}}"
        )
        text += ", paired by seed." if self.paired else "."
        if self.error_from_seeds is None:
            return (
                f"{text} A cell has one seed only, so this covers the sampling of test images "
                "alone and is too narrow. Train more seeds."
            )
        if self.low <= 0 <= self.high:
            return f"{text} It includes 0, so the gap could be noise."
        return f"{text} The gap is too large to come from seeds or from the choice of test images."


def compare(store: Store, first: Sequence[Run], second: Sequence[Run]) -> Difference:
    """Compare two cells. They are paired if they were trained on the same labels, seed by seed."""
    return _compare(store, *(tuple(run.key for run in cell) for cell in (first, second)))


def under_each_bias(table: ResultTable, row: str, other: str) -> dict[str, Difference]:
    """Compare one row with another, in every column that both have."""
    return {
        column: compare(table.store, table.cell(row, column), table.cell(other, column))
        for column in table.columns(row)
        if column in table.columns(other)
    }


@lru_cache(maxsize=128)
def _compare(store: Store, *keys: tuple[str, ...]) -> Difference:
    cells = [[store.require(Run, key) for key in cell] for cell in keys]
    told = [
        [(r.spec.seed, r.spec.label_set, r.spec.biased, r.spec.kept_share) for r in cell]
        for cell in cells
    ]
    first, second = ([run_scores(store, run, "test") for run in cell] for cell in cells)
    return difference(scoring_labels(store, "test"), first, second, paired=told[0] == told[1])


def difference(
    labels: Labels, first: Sequence[Floats], second: Sequence[Floats], *, paired: bool
) -> Difference:
    """Estimate the gap in mAP between two lists of (images, classes) scores, one for each seed.

    The interval covers the variance over seeds, and that of a bootstrap which resamples the same
    images for both. Each variance gets Student's t for its own degrees of freedom (Banerjee's
    margin). Pooling them would give too narrow an interval when a few seeds agree by chance.
    """
    from scipy.stats import t

    evenly = np.full(len(labels), 1 / len(labels))
    drawn = np.random.default_rng(0).multinomial(len(labels), evenly, RESAMPLES)
    counts = np.ascontiguousarray(drawn.T, np.float32)
    maps, resampled = [], []
    for cell in (first, second):
        maps.append(np.array([mean_average_precision(labels, scores) for scores in cell]))
        resampled.append(np.mean([resampled_map(labels, s, counts) for s in cell], axis=0))
    from_images = float(np.var(resampled[0] - resampled[1], ddof=1))

    samples = [maps[0] - maps[1]] if paired else maps
    seeds = []
    if all(len(sample) > 1 for sample in samples):
        seeds = [(sample.var(ddof=1) / len(sample), len(sample) - 1) for sample in samples]
    parts = [(from_images, RESAMPLES - 1), *seeds]
    margin = float(np.sqrt(sum(t.ppf(0.975, df) ** 2 * variance for variance, df in parts)))
    gap = float(maps[0].mean() - maps[1].mean())
    from_seeds = float(np.sqrt(sum(variance for variance, _ in seeds))) if seeds else None
    return Difference(gap, gap - margin, gap + margin, from_seeds, from_images**0.5, paired)
