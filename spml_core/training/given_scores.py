"""Scores that a user's own code made, checked and turned into logits."""

import numpy as np

from spml_core.arrays import Floats
from spml_core.errors import UserError

_LOGIT_OF_0, _LOGIT_OF_1 = -750.0, 40.0  # beyond those of any other 64-bit number


def checked(given: object, shape: tuple[int, int], what: str) -> Floats:
    """`what` starts the message, such as "The test scores"."""
    if hasattr(given, "detach") and hasattr(given, "cpu"):  # a torch tensor
        given = given.detach().cpu().double()
    try:
        scores = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{what} are no table of numbers: {error}.") from error
    if scores.shape != shape:
        turned = " They seem to be transposed." * (scores.shape == shape[::-1])
        raise UserError(
            f"{what} have the shape {scores.shape} and need {shape}: a row for each image and a "
            f"column for each class.{turned}"
        )
    if len(bad := np.argwhere(~np.isfinite(scores))):
        raise UserError(
            f"{what} hold {len(bad):,} NaN or infinite values, the first in row {bad[0, 0]} and "
            f"column {bad[0, 1]}, counted from 0. Give a finite score for every image and class."
        )
    return scores


def as_logits(by_split: dict[str, Floats], probabilities: bool | None = None) -> dict[str, Floats]:
    """By default, scores that all lie from 0 to 1 are probabilities. No ranking changes."""
    within = all(each.min() >= 0 and each.max() <= 1 for each in by_split.values())
    if probabilities and not within:
        raise UserError("Some scores lie outside 0 to 1, so they cannot be probabilities.")
    if not within or probabilities is False:
        return by_split
    with np.errstate(divide="ignore"):
        return {
            split: (np.log(p) - np.log1p(-p)).clip(_LOGIT_OF_0, _LOGIT_OF_1)
            for split, p in by_split.items()
        }
