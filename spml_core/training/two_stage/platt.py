"""Platt scaling: a best region's score is no probability until it is fitted on validation."""

import numpy as np

from spml_core.arrays import Array, Floats
from spml_core.labels import Labels

SLOPE_SPREAD = 0.3  # of the classes' log slopes about their mean, which steadies rare classes


def fit_platt(scores: Floats, labels: Labels) -> tuple[Floats, Floats]:
    """A positive slope and an offset for each class, so no ranking changes. Scores are standard."""
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    known, classes = labels.known, scores.shape[1]
    positives, negatives = labels.present.sum(axis=0), labels.absent.sum(axis=0)
    targets = np.where(labels.present, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    start = np.concatenate([np.zeros(classes), logit((positives + 1) / (known.sum(axis=0) + 2))])
    # In units of their standard errors, all classes converge alike.
    unit = np.tile(1 / np.sqrt(np.minimum(positives, negatives) + 2), 2)

    def cost(step: Array) -> tuple[float, Array]:
        log_slopes, offsets = np.split(start + unit * step, 2)
        scaled = scores * np.exp(log_slopes)
        z, apart = scaled + offsets, (log_slopes - log_slopes.mean()) / SLOPE_SPREAD
        errors = (expit(z) - targets) * known
        by_slope = (errors * scaled).sum(axis=0) + apart / SLOPE_SPREAD
        total = (np.logaddexp(0, z) - targets * z).sum(where=known) + apart @ apart / 2
        return total, unit * np.concatenate([by_slope, errors.sum(axis=0)])

    bounds = np.repeat([3.0, 50.0], classes) / unit
    limits = {"bounds": np.column_stack([-bounds, bounds]), "options": {"maxiter": 40}}
    step = minimize(cost, np.zeros_like(start), jac=True, method="L-BFGS-B", **limits).x
    log_slopes, offsets = np.split(start + unit * step, 2)
    return np.exp(log_slopes), offsets


def offsets_for_shares(logits: Floats, shares: Floats) -> Floats:
    """(L,) offsets that make each class's mean probability its share."""
    from scipy.special import expit

    low, high = np.full_like(shares, -50), np.full_like(shares, 50)
    for _ in range(20):
        middle = (low + high) / 2
        too_likely = expit(logits + middle).mean(axis=0) > shares
        low, high = np.where(too_likely, low, middle), np.where(too_likely, middle, high)
    return middle
