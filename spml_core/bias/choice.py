"""P(i) ∝ f_i A_i^a D_i^-b, fitted to what people named first."""

from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Array, Floats, Ints
from spml_core.bias.pairs import EPSILON, Pairs

RIDGE = 0.1  # on log f; a prior with a deviation of about 3
LARGEST_EXPONENT = 5.0


@dataclass(frozen=True)
class Choice:
    size_exponent: float
    distance_exponent: float
    frequencies: tuple[float, ...]  # f_i, with a geometric mean of 1

    @property
    def exponents(self) -> dict[str, float]:
        return {"size_exponent": self.size_exponent, "distance_exponent": self.distance_exponent}


def fit_choice(pairs: Pairs, first: Ints) -> Choice:
    """Maximum likelihood, where `first` (P,) counts how often each entry was named first.

    An exponent stays 0 if the dataset cannot show it, as when it has no boxes.
    """
    from scipy.optimize import minimize

    answers = pairs.sum_by_image(first)
    used = np.flatnonzero(((answers > 0) & (pairs.class_counts > 1))[pairs.image])
    rows, image = np.unique(pairs.image[used], return_inverse=True)
    starts = np.searchsorted(image, np.arange(len(rows)))
    label, chosen, answers = pairs.label[used], first[used], answers[rows]
    cues = np.stack([np.log(pairs.area[used] + EPSILON), -np.log(pairs.distance[used] + EPSILON)])
    # A cue that is unknown for one class says nothing about that image.
    cues[np.isnan(np.add.reduceat(cues, starts, axis=1))[:, image]] = 0

    # Scaling each parameter by its rough curvature evens out common and rare classes.
    seen = np.bincount(label, answers[image], len(pairs.classes))
    scale = 1 / np.sqrt(np.concatenate([[chosen.sum()] * 2, seen / 8 + RIDGE]))

    def loss_and_gradient(scaled: Array) -> tuple[float, Floats]:
        exponents, log_f = np.split(scaled * scale, [2])
        utility = log_f[label] + (exponents[:, None] * cues).sum(axis=0)
        utility -= np.maximum.reduceat(utility, starts)[image]
        log_p = utility - np.log(np.add.reduceat(np.exp(utility), starts))[image]
        excess = answers[image] * np.exp(log_p) - chosen
        by_class = np.bincount(label, excess, len(log_f)) + RIDGE * log_f
        loss = RIDGE / 2 * (log_f**2).sum() - (chosen * log_p).sum()
        return loss, np.concatenate([(cues * excess).sum(axis=1), by_class]) * scale

    limit = LARGEST_EXPONENT / scale[0]
    bounds = [(-limit, limit)] * 2 + [(None, None)] * len(seen)
    start = np.zeros(len(scale))
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-11)
    a, b, *log_f = (best.x * scale).tolist()
    return Choice(a, b, tuple(np.exp(log_f - np.mean(log_f)).tolist()))
