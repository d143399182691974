"""How well a bias predicts what people named first."""

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.bias.pairs import Pairs

SMALLEST_PROBABILITY = 1e-6  # so that one impossible answer leaves the log loss finite
Z_95 = 1.959964


def score(pairs: Pairs, probabilities: Floats, first: Ints) -> dict[str, float]:
    """Log loss and top-1 accuracy (ties shared) for each answer, with 95% intervals.

    `first` (P,) counts how often each entry was named first, and is 0 in images not to be scored.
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
    """One image's answers agree with each other, so the margin treats images as the sample."""
    mean = float(totals.sum() / answers.sum())
    error = (totals - mean * answers).std(ddof=1) / answers.mean() / np.sqrt(len(answers))
    return mean, float(Z_95 * error)
