"""The unknown labels that a model scores highest."""

from collections.abc import Callable

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.labels import Labels
from spml_core.training.features import blocks


def likeliest_unknown(
    logits_of: Callable[[slice], Floats], labels: Labels, length: int
) -> tuple[Ints, Ints, Floats]:
    """Image, class and logit of the highest-scoring unknown labels; ties go by image and class.

    Scores are made a block of images at a time, so memory does not grow with images x classes.
    """
    classes = labels.present.shape[1]
    places, best = np.empty(0, np.int64), np.empty(0, np.float32)
    for block in blocks(labels.present):
        logits, least = logits_of(block), best[-1] if len(best) == length else -np.inf
        found = np.flatnonzero((logits > least) & labels[block].unknown)
        places = np.concatenate([places, block.start * classes + found])
        best = np.concatenate([best, logits.ravel()[found]])
        kept = np.argsort(-best, kind="stable")[:length]
        places, best = places[kept], best[kept]
    return places // classes, places % classes, best


def likeliest_of_each_class(
    logits_of: Callable[[slice], Floats], labels: Labels, count: int
) -> tuple[Ints, Ints, Floats]:
    """As `likeliest_unknown`, class by class. A common class would fill a list of all classes."""
    classes = labels.present.shape[1]
    images, best = np.empty((classes, 0), np.int64), np.empty((classes, 0), np.float32)
    for block in blocks(labels.present):
        logits = np.where(labels[block].unknown, logits_of(block), -np.inf).T
        rows = np.broadcast_to(block.start + np.arange(logits.shape[1]), logits.shape)
        images, best = np.hstack([images, rows]), np.hstack([best, logits])
        kept = np.argsort(-best, axis=1, kind="stable")[:, :count]
        images, best = np.take_along_axis(images, kept, 1), np.take_along_axis(best, kept, 1)
    asked = best > -np.inf
    return images[asked], np.nonzero(asked)[0], best[asked]
