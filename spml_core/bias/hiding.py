"""Ways to hide positive labels. Each hides exactly int(missing x positives) of them."""

import numpy as np

from spml_core.arrays import Bools, Floats

MECHANISMS = {"random": "At random", "hard": "Hard ones more often"}
HARDEST_TO_EASIEST = 1000  # how much likelier the hardest positive is to be the next one missed


def hide_at_random(
    labels: Bools, missing: float, rng: np.random.Generator, weights: Floats | None = None
) -> Bools:
    """Return the labels that remain. They may have any shape. `weights` has one per positive."""
    positives, recorded = np.flatnonzero(labels), labels.copy()
    hidden = rng.choice(positives, int(len(positives) * missing), replace=False, p=weights)
    recorded.flat[hidden] = False
    return recorded


def hard_weights(difficulty: Floats) -> Floats:
    """Return weights that sum to 1, and grow geometrically with the rank of each difficulty."""
    rank = difficulty.argsort().argsort()
    weights: Floats = HARDEST_TO_EASIEST ** (rank / max(len(rank) - 1, 1))
    return weights / float(weights.sum())


def hide_smallest(labels: Bools, missing: float, rng: np.random.Generator, sizes: Floats) -> Bools:
    """Hide the smallest positives first. Ties are broken at random, and unknown sizes go last."""
    positives = rng.permutation(np.flatnonzero(labels))
    by_size = positives[sizes.flat[positives].argsort(kind="stable")]
    recorded = labels.copy()
    recorded.flat[by_size[: int(len(positives) * missing)]] = False
    return recorded
