"""From weights to probabilities, and from probabilities to one named class for each image."""

import numpy as np

from spml_core.arrays import Bools, Floats, Ints
from spml_core.bias.pairs import Pairs


def normalise(pairs: Pairs, weights: Floats) -> tuple[Floats, Bools]:
    """(P,) each weight over its image's sum, and (N,) the images that fell back to uniform.

    An unknown weight counts as 0, and an image falls back when all its weights are 0.
    """
    weights = np.where(np.isnan(weights), 0.0, weights)
    fell_back = (pairs.sum_by_image(weights) == 0) & (pairs.class_counts > 0)
    weights[fell_back[pairs.image]] = 1
    return weights / pairs.sum_by_image(weights)[pairs.image], fell_back


def draw(pairs: Pairs, probabilities: Floats, rows: Ints, seed: int) -> Ints:
    """(N,) the class named in each of `rows`, and -1 elsewhere.

    Each labelled row in turn takes one random value through its cumulative probabilities.
    """
    rows = rows[pairs.class_counts[rows] > 0]
    possible = np.flatnonzero(probabilities)
    starts = np.concatenate([[0], np.cumsum(probabilities > 0)])[pairs.starts]
    edges = np.concatenate([[0], probabilities[possible].cumsum()])
    values = np.zeros(len(starts) - 1)
    values[rows] = np.random.default_rng(seed).random(len(rows))
    landed = np.searchsorted(edges, edges[starts[:-1]] + values, side="right") - 1
    # Rounding in the running sum must not carry a draw into the next image.
    landed = np.minimum(landed, starts[1:] - 1)
    named = np.full(len(values), -1, dtype=np.int32)
    named[rows] = pairs.label[possible[landed[rows]]]
    return named
