"""How often the interval between two cells holds the true gap, on simulated scores.

A seed's label set makes both methods better or worse together, and each has some luck of its own.
The true gap is that over endless test images and seeds.
"""

from collections.abc import Iterator

import numpy as np

from benchmarks.common import Row, print_rows
from spml_core.arrays import Floats
from spml_core.labels import Labels
from spml_core.metrics import mean_average_precision
from spml_core.studies.results.comparison import Difference, difference

CLASSES, SHARED_LUCK = 3, 0.15


def simulate(
    random: np.random.Generator, images: int, seeds: int, own_luck: float
) -> tuple[Labels, list[Floats], list[Floats]]:
    truth = random.random((images, CLASSES)) < 0.3
    hardness = random.normal(size=truth.shape)
    shared = random.normal(0, SHARED_LUCK, seeds)

    def cell(strength: float) -> list[Floats]:
        noise = hardness + random.normal(0, 0.2, truth.shape)
        strengths = strength + shared + random.normal(0, own_luck, seeds)
        return [each * truth + noise + random.normal(0, 0.1, truth.shape) for each in strengths]

    return Labels.of(truth), cell(1.5), cell(1.45)


def true_gap(own_luck: float) -> float:
    """By quadrature over the seeds' luck, on many images."""
    random, (nodes, weights) = np.random.default_rng(1), np.polynomial.hermite_e.hermegauss(7)
    truth = random.random((100_000, 1)) < 0.3
    noise = random.normal(0, np.sqrt(1 + 0.2**2 + 0.1**2), truth.shape)
    strengths = np.add.outer([1.5, 1.45], np.hypot(SHARED_LUCK, own_luck) * nodes)
    maps = mean_average_precision(Labels.of(truth), np.multiply.outer(strengths, truth) + noise)
    return float((maps[0] - maps[1]) @ weights / weights.sum())


def intervals(trials: int, seeds: int, own_luck: float, *, paired: bool) -> list[Difference]:
    random = np.random.default_rng(0)
    return [
        difference(*simulate(random, 200, seeds, own_luck), paired=paired) for _ in range(trials)
    ]


def rows() -> Iterator[Row]:
    for seeds, own_luck in [(2, 0.01), (3, 0.01), (2, 0.1), (3, 0.1)]:
        gap = true_gap(own_luck)
        for paired in (True, False):
            found = intervals(400, seeds, own_luck, paired=paired)
            covered = np.mean([each.low <= gap <= each.high for each in found])
            half = np.median([each.high - each.difference for each in found])
            case = f"{seeds} seeds, own luck {own_luck}, {'paired' if paired else 'unpaired'}"
            yield case, f"{covered:.1%} covered, ±{half:.1f} mAP"


if __name__ == "__main__":
    print_rows(rows())
