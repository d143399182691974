"""Ways in which positives go missing. Each hides exactly int(missing x positives) of them."""

import numpy as np

from spml_core.arrays import Bools, Floats

MECHANISMS = {"random": "At random", "hard": "Hard ones more often"}
HARDEST_TO_EASIEST = 1000  # how much likelier the hardest positive is to be the next one missed


def hide_at_random(labels: Bools, missing: float, rng: np.random.Generator) -> Bools:
    """The labels that remain. They may have any shape."""
    return _hide(labels, missing, rng, None)


def hide_hard_ones(
    labels: Bools, missing: float, rng: np.random.Generator, difficulty: Floats
) -> Bools:
    """Draw the positives to hide, with weights that grow geometrically with rank of difficulty."""
    rank = difficulty[labels].argsort().argsort()
    weights = HARDEST_TO_EASIEST ** (rank / max(len(rank) - 1, 1))
    return _hide(labels, missing, rng, weights / weights.sum())


def hide_smallest(labels: Bools, missing: float, rng: np.random.Generator, sizes: Floats) -> Bools:
    """Strictly in order of size. Chance only breaks ties, and an unknown (NaN) size goes last."""
    positives = rng.permutation(np.flatnonzero(labels))
    by_size = positives[sizes.flat[positives].argsort(kind="stable")]
    recorded = labels.copy()
    recorded.flat[by_size[: int(len(positives) * missing)]] = False
    return recorded


def _hide(labels: Bools, missing: float, rng: np.random.Generator, p: Floats | None) -> Bools:
    positives = np.flatnonzero(labels)
    recorded = labels.copy()
    recorded.flat[rng.choice(positives, int(len(positives) * missing), replace=False, p=p)] = False
    return recorded
