"""A model of which class people name first, P(i) ∝ f_i A_i^a D_i^-b, and how biases are scored.

A_i is the area of class i in the image, D_i its distance from the centre, and f_i its own weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import msgspec
import numpy as np

from spml_core.arrays import Array, Floats, Ints
from spml_core.bias.pairs import EPSILON, Pairs
from spml_core.bias.vocabulary import usual_name

RIDGE = 0.1  # on log f; a prior with a deviation of about 3
LARGEST_EXPONENT = 5.0


@dataclass(frozen=True)
class NamingModel:
    """The parameters a, b and f_i of the model."""

    size_exponent: float
    distance_exponent: float
    frequencies: tuple[float, ...]  # f_i, with a geometric mean of 1

    @property
    def exponents(self) -> dict[str, float]:
        return {"size_exponent": self.size_exponent, "distance_exponent": self.distance_exponent}


def fit_choice(pairs: Pairs, first: Ints) -> NamingModel:
    """Fit the model by maximum likelihood, with a weak prior on log f.

    Parameters
    ----------
    pairs
        The classes that are present in each image.
    first
        For each entry of `pairs`, how many people named it first.

    Returns
    -------
    The fitted parameters. An exponent stays 0 if the dataset has no data for it, such as boxes.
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
    return NamingModel(a, b, tuple(np.exp(log_f - np.mean(log_f)).tolist()))


class CocoFit(msgspec.Struct, frozen=True):
    """The fit to COCO's captions that comes with the package, for datasets with COCO's classes."""

    source: str
    images: int
    left_out: int  # test images of the sample in docs/results.md
    size_exponent: float
    distance_exponent: float
    frequencies: dict[str, float]

    def choice(self, classes: Sequence[str]) -> NamingModel | None:
        """Return the parameters for these classes, or None if one of them is not in COCO."""
        known = {usual_name(name): f for name, f in self.frequencies.items()}
        if any(usual_name(name) not in known for name in classes):
            return None
        f = tuple(known[usual_name(name)] for name in classes)
        return NamingModel(self.size_exponent, self.distance_exponent, f)


@cache
def coco_fit() -> CocoFit:
    stored = files(__package__).joinpath("coco_fit.json").read_bytes()
    return msgspec.json.decode(stored, type=CocoFit)


SMALLEST_PROBABILITY = 1e-6  # so that one impossible answer leaves the log loss finite
Z_95 = 1.959964


def score(pairs: Pairs, probabilities: Floats, first: Ints) -> dict[str, float]:
    """Measure how well a bias predicts the class that people name first.

    Parameters
    ----------
    pairs
        The classes that are present in each image.
    probabilities
        The bias's probability for each entry of `pairs`.
    first
        For each entry, how many people named it first. It is 0 in images that are not to be scored.

    Returns
    -------
    `log_loss` and `top1` accuracy per answer, each with the `_low` and `_high` ends of its 95%
    interval. Classes that tie for the top share the credit.
    """
    likeliest = probabilities >= pairs.max_by_image(probabilities)[pairs.image] * (1 - 1e-9)
    answers = pairs.sum_by_image(first)
    scores: dict[str, float] = {}
    for name, values, most in (
        ("log_loss", -np.log(np.maximum(probabilities, SMALLEST_PROBABILITY)), np.inf),
        ("top1", likeliest / pairs.sum_by_image(likeliest)[pairs.image], 1.0),
    ):
        mean, margin = _mean(pairs.sum_by_image(first * values)[answers > 0], answers[answers > 0])
        low, high = np.clip([mean - margin, mean + margin], 0, most).tolist()
        scores |= {name: mean, f"{name}_low": low, f"{name}_high": high}
    return scores


def _mean(totals: Floats, answers: Floats) -> tuple[float, float]:
    """Return the mean per answer and its margin.

    Answers for one image are correlated, so the margin treats images as the sample.
    """
    mean = float(totals.sum() / answers.sum())
    error = (totals - mean * answers).std(ddof=1) / answers.mean() / np.sqrt(len(answers))
    return mean, float(Z_95 * error)
