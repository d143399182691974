"""Which unknown labels are likely to be present, and which names help to tell."""

import numpy as np

from spml_core.arrays import Bools, Floats
from spml_core.labels import Labels

PRIOR_IMAGES = 10  # what a guess at the shares counts for, beside fully labelled images
LEAST_EVIDENCE = 1.0  # COCO's names have about 2.3, and shuffled ones 0


def usual_k(classes: int) -> float:
    """Classes in an image, where nothing tells. COCO's 2 to 80 commonest follow this closely."""
    return float(min(classes**0.25, 3))


def class_shares(labels: Labels, val: Labels, k: float | None) -> Floats:
    """(L,) the share of images that hold each class: counted, or else guessed from k."""
    full = val.present[val.fully_labelled]
    if not len(full):
        full = labels.present[labels.fully_labelled]
    named = labels.present.mean(axis=0)
    k = k or (full.sum(axis=1).mean() if len(full) else usual_k(len(named)))
    guess = named + max(k - named.sum(), 0) / len(named)
    shares = (full.sum(axis=0) + PRIOR_IMAGES * guess) / (len(full) + PRIOR_IMAGES)
    return np.asarray(shares.clip(1e-6, 1 - 1e-6))


def guess_labels(
    labels: Labels, scores: Floats, shares: Floats, named_well: Bools
) -> tuple[Bools, Bools]:
    """The unknown labels to treat as present, and those to ignore.

    n is how many positives a class should have in the images that were not asked about it. Its n
    likeliest are ignored. Scores that hold a trusted name are free enough of the annotators' bias
    to be learnt from, so there the first n / 2 are present and the next n are ignored.
    """
    unknown = labels.unknown
    volunteered = labels.present[~labels.absent.any(axis=1)]
    expected = np.round(shares * (unknown.sum(axis=0) + volunteered.sum(axis=0)))
    present, ignored = np.zeros_like(unknown), np.zeros_like(unknown)
    for column, n in enumerate(expected):
        candidates = np.flatnonzero(unknown[:, column])
        ranked = candidates[np.argsort(-scores[candidates, column], kind="stable")]
        sure = round(n / 2) if named_well[column] else 0
        present[ranked[:sure], column] = True
        ignored[ranked[sure : sure + int(n)], column] = True
    return present, ignored


def judge_names(standard: Floats, present: Bools, shares: Floats) -> tuple[Floats, Bools]:
    """Each name's mean standardised score on its class's named images, and whether it is trusted.

    A class that is never named has NaN, and follows the majority.
    """
    counts = present.sum(axis=0)
    evidence = standard.sum(axis=0, where=present) / np.where(counts, counts, np.nan)
    # No score can lift a share p of the images by more than this many deviations.
    attainable = np.sqrt((1 - shares) / shares)
    trusted = evidence >= np.minimum(LEAST_EVIDENCE, attainable / 2)
    return evidence, np.where(counts, trusted, 2 * trusted.sum() > np.count_nonzero(counts))
