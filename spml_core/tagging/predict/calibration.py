"""From a model's scores to probabilities and thresholds.

It starts from a guess that needs no full label. Fully labelled images move it only as far as their
evidence carries, so that a small pilot, or a class that the pilot hardly holds, does no harm.
"""

from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Array, Bools, Floats
from spml_core.labels import Labels
from spml_core.training.two_stage.platt import fit_platt, offsets_for_shares

# How far the guess is expected to be off, for all classes together and for each by itself.
COMMON_SPREAD = {"log slope": 0.5, "offset": 1.0}
CLASS_SPREAD = {"log slope": 0.25, "offset": 0.8}
GUESS_IMAGES = 100  # what the probabilities count for, beside labelled images, in a threshold
HALF_TRUSTED = 100  # positives, with which a class's own threshold counts as much as the common one
THRESHOLDS = np.linspace(0.05, 0.95, 91)


@dataclass(frozen=True, eq=False)
class Calibration:
    """p = sigmoid(slope x score + offset), and a class is predicted where p >= its threshold."""

    slopes: Floats  # each (L,)
    offsets: Floats
    thresholds: Floats

    def logits(self, scores: Floats) -> Floats:
        return np.asarray(self.slopes * scores + self.offsets)

    def probabilities(self, scores: Floats) -> Floats:
        return sigmoid(self.logits(scores))

    def predicted(self, scores: Floats) -> Bools:
        return np.asarray(self.probabilities(scores) >= self.thresholds)


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)))


def guessed(scores: Floats, named: Bools, shares: Floats) -> Calibration:
    """Named labels tell how sharp the scores are, and `shares` how common each class is."""
    mean, deviation = scores.mean(axis=0), scores.std(axis=0).clip(1e-4)
    slopes = fit_platt((scores - mean) / deviation, Labels.of(named))[0] / deviation
    centred = slopes * (scores - mean)
    offsets = offsets_for_shares(centred, shares) - slopes * mean
    probabilities = sigmoid(slopes * scores + offsets)
    return Calibration(slopes, offsets, _thresholds(probabilities, probabilities[:0], named[:0]))


def fitted(
    guess: Calibration, scores: Floats, labelled: Bools, present: Bools, weights: Floats
) -> Calibration:
    """`scores` are of images that were not trained on, and the rest of the `labelled` ones."""
    if not labelled.any():
        return guess
    factors, shifts = _correction(guess.logits(scores[labelled]), present, weights)
    slopes, offsets = factors * guess.slopes, factors * guess.offsets + shifts
    probabilities = sigmoid(slopes * scores + offsets)
    thresholds = _thresholds(probabilities, probabilities[labelled], present, weights)
    return Calibration(slopes, offsets, thresholds)


def _correction(logits: Floats, present: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """Logistic regression on the logits, with normal priors about changing nothing."""
    from scipy.optimize import minimize

    classes = logits.shape[1]
    spreads = np.array(
        [[COMMON_SPREAD[name]] + [CLASS_SPREAD[name]] * classes for name in COMMON_SPREAD]
    )
    # In units of their standard errors, all parameters converge alike.
    positives = weights @ present
    unit = 1 / np.sqrt(np.append(positives.sum(), positives) + spreads**-2)

    def parts(step: Array) -> tuple[Floats, Floats, Floats]:
        values = unit * step.reshape(unit.shape)
        log_factors, shifts = values[:, :1] + values[:, 1:]
        return values, np.exp(log_factors.clip(-5, 5)), shifts

    def cost(step: Array) -> tuple[float, Array]:
        values, factors, shifts = parts(step)
        z = factors * logits + shifts
        errors = weights[:, None] * (sigmoid(z) - present)
        by_class = np.stack([factors * (errors * logits).sum(axis=0), errors.sum(axis=0)])
        gradient = np.column_stack([by_class.sum(axis=1), by_class]) + values / spreads**2
        misfit = weights @ (np.logaddexp(0, z) - present * z).sum(axis=1)
        return misfit + np.square(values / spreads).sum() / 2, (unit * gradient).ravel()

    start = np.zeros(unit.size)
    found = minimize(cost, start, jac=True, method="L-BFGS-B", options={"maxiter": 50})
    return parts(found.x)[1:]


def _thresholds(
    expected: Floats, probabilities: Floats, present: Bools, weights: Floats | None = None
) -> Floats:
    """The common threshold with the best micro-F1, and each class's own shrunk towards it.

    Hits are counted on the labelled images, and on all images as the probabilities expect them.
    """
    weights = np.ones(len(present)) if weights is None else weights
    even = np.full(len(expected), GUESS_IMAGES / len(expected))
    hits, guesses = _counts(expected, expected, even) + _counts(probabilities, present, weights)
    positives = even @ expected + weights @ present
    f1 = 2 * hits.sum(axis=1) / (guesses.sum(axis=1) + positives.sum())
    common = THRESHOLDS[f1.argmax()]
    # A further prediction raises micro-F1 if it is right more often than F1 / 2.
    own = THRESHOLDS[(hits - f1.max() / 2 * guesses).argmax(axis=0)]
    trust = present.sum(axis=0) / (present.sum(axis=0) + HALF_TRUSTED)
    return np.asarray(trust * own + (1 - trust) * common)


def _counts(probabilities: Floats, truth: Array, weights: Floats) -> Floats:
    """(2, thresholds, L) the hits and the predictions at each threshold."""
    classes, size = probabilities.shape[1], len(THRESHOLDS) + 1
    passed = np.searchsorted(THRESHOLDS, probabilities, side="right")
    bins = (passed * classes + np.arange(classes)).ravel()
    counts = [
        np.bincount(bins, (weights[:, None] * each).ravel(), size * classes).reshape(size, classes)
        for each in (truth, np.ones_like(probabilities))
    ]
    return np.cumsum(np.array(counts)[:, :0:-1], axis=1, dtype=float)[:, ::-1]
