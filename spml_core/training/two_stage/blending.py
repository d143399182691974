"""Adding the names' scores to the layer's, and turning the sum into probabilities."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from spml_core.arrays import Bools, Floats
from spml_core.metrics import mean_average_precision
from spml_core.training.calibration import fit_platt, offsets_for_shares
from spml_core.training.state import RunState

NAME_WEIGHTS = (0.0, 0.5, 1.0, 2.0)
PILOT_MARGIN = 2.0  # in mAP, by which a mere pilot must prefer another weight to the usual 1
ENOUGH_IMAGES = 30  # with a label known to be absent, for validation to choose anything


@dataclass(frozen=True)
class Standard:
    """Scores, standardised for each class by the training images' mean and deviation."""

    train: Floats
    val: Floats
    mean: Floats
    deviation: Floats

    @classmethod
    def of(cls, train: Floats, val: Floats) -> Self:
        mean, deviation = train.mean(axis=0), train.std(axis=0).clip(1e-4)
        return cls((train - mean) / deviation, (val - mean) / deviation, mean, deviation)


def can_choose(run: RunState) -> bool:
    """Positives alone would reward a model for sharing the annotators' bias."""
    asked = run.val_known.absent.any(axis=1)
    return bool(asked.sum() >= min(ENOUGH_IMAGES, len(run.val_labels) / 2))


def name_weight(run: RunState, layer: Standard, names: Standard, trusted: Bools) -> float:
    """The a of layer + a x names."""
    if not (trusted.any() and can_choose(run)):
        return float(trusted.any())
    blends = (layer.val + a * trusted * names.val for a in NAME_WEIGHTS)
    maps = np.array([mean_average_precision(run.val_labels, blend) for blend in blends])
    if not run.val_known.fully_labelled.all():
        maps[NAME_WEIGHTS.index(1.0)] += PILOT_MARGIN
    return NAME_WEIGHTS[maps.argmax()]


def to_logits(run: RunState, val: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Each class's slope and offset that turn these validation scores into logits."""
    if can_choose(run):
        return fit_platt(val, run.val_known)
    # Named labels tell how sharp the scores are, but not how common a class is.
    slopes, _ = fit_platt(val, run.val_known.of(run.val_known.present))
    return slopes, offsets_for_shares(slopes * val, shares)
