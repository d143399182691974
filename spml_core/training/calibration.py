"""Turning a model's scores into probabilities, and probabilities into tags.

Each step fits a positive slope and an offset, so none of them changes a class's ranking or mAP.

- `fit_platt`, `class_shares` and `offsets_for_shares` are the building blocks.
- `fit_on_validation` makes logits of the scores of the models that read regions or names.
- `guessed` and `fitted` calibrate a trained model for tagging, without and with full labels.
- `rescale_with_loss` finishes the training of a linear layer that stopped early.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from spml_core.arrays import Array, Bools, Floats, Ints
from spml_core.labels import Labels
from spml_core.training.losses import Loss
from spml_core.training.state import RunGroup, RunState

if TYPE_CHECKING:
    from torch import Tensor

PRIOR_IMAGES = 10  # a guess at the class shares counts as this many fully labelled images
FEWEST_NAMED = 5  # positives, below which their scores say too little about the class's share
SLOPE_SPREAD = 0.3  # the prior deviation of the classes' log slopes, which steadies rare classes
# The prior deviations of a correction from full labels: for all classes together, and for each.
COMMON_SPREAD = {"log slope": 0.5, "offset": 1.0}
CLASS_SPREAD = {"log slope": 0.25, "offset": 0.8}
GUESS_IMAGES = 100  # in choosing a threshold, the probabilities count as this many labelled images
HALF_TRUSTED = 100  # with this many positives, a class's threshold is half its own, half common
THRESHOLDS = np.linspace(0.05, 0.95, 91)
NEWTON_STEPS = 50  # at most
LEAST_GAIN = 3e-5  # a step that promises to lower the loss by a smaller share is the last
CACHED = 2**16  # scores that are worked on at once, so that they stay in the processor's cache
LARGEST_LOGIT = 80  # its exponential is still a normal float32
TOLERANCE = 1e-7  # a fit ends when its loss falls by a smaller share, which is float32's precision

RESCALING_STEPS = 30
MOST_IMAGES, MOST_LABELS = 2048, 2048 * 80  # in one chunk, to stay in the processor's cache
LARGEST_OFFSET, LARGEST_LOG_SCALE = 20.0, 3.0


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
    return np.asarray(1 / (1 + np.exp(-np.clip(logits, -LARGEST_LOGIT, LARGEST_LOGIT))))


def _chunks(scores: Floats) -> list[slice]:
    size = max(1, CACHED // scores.shape[1])
    return [slice(start, start + size) for start in range(0, len(scores), size)]


def _log_loss(
    scores: Floats, targets: Array, weights: Array
) -> Callable[[Floats, Floats], tuple[float, Floats]]:
    """Return the weighted cross-entropy of sigmoid(slopes x scores + offsets) as a function.

    The function takes the (L,) slopes and offsets. It returns the loss, and its (2, L) gradient
    with respect to the log slopes and the offsets. `weights` are (N, L) or (N, 1).
    """
    scores, weights = scores.astype(np.float32, copy=False), weights.astype(np.float32, copy=False)
    constant = np.zeros((2, scores.shape[1]))
    for rows in _chunks(scores):
        wanted = weights[rows] * targets[rows]
        constant += [
            (wanted * scores[rows]).sum(axis=0, dtype=float),
            wanted.sum(axis=0, dtype=float),
        ]

    def loss(slopes: Floats, offsets: Floats) -> tuple[float, Floats]:
        total, gradient = -(slopes @ constant[0] + offsets @ constant[1]), -constant
        line = np.array([slopes, offsets], np.float32)
        for rows in _chunks(scores):
            z = scores[rows] * line[0]  # the steps work in place, which halves their time
            z += line[1]
            odds = z.clip(-LARGEST_LOGIT, LARGEST_LOGIT)
            whole = 1 + np.exp(odds, out=odds)
            expected = np.divide(odds, whole, out=odds)
            expected *= weights[rows]
            softplus = np.maximum(np.log(whole, out=whole), z, out=z)
            total += float(np.multiply(softplus, weights[rows], out=z).sum())
            gradient[0] += np.einsum("nl,nl->l", expected, scores[rows])
            gradient[1] += expected.sum(axis=0)
        gradient[0] *= slopes
        return total, gradient

    return loss


def fit_platt(
    scores: Floats, labels: Labels, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Platt scaling: fit a slope and an offset for each class to standardised (N, L) scores.

    Unknown labels are left out. `weights` (N,) says how much each image counts, by default 1.
    """
    from scipy.optimize import minimize
    from scipy.special import logit

    known, classes = labels.known.astype(np.float32), scores.shape[1]
    known *= 1 if weights is None else weights[:, None]
    images, positives = known.sum(0, float), known.sum(0, float, where=labels.present)
    negatives = images - positives
    smoothed = np.array([(positives + 1) / (positives + 2), 1 / (negatives + 2)], np.float32)
    targets = np.where(labels.present, smoothed[0], smoothed[1])
    start = np.concatenate([np.zeros(classes), logit((positives + 1) / (images + 2))])
    # In units of their standard errors, all classes converge alike.
    unit = np.tile(1 / np.sqrt(np.minimum(positives, negatives) + 2), 2)
    log_loss = _log_loss(scores, targets, known)

    def cost(step: Array) -> tuple[float, Array]:
        log_slopes, offsets = np.split(start + unit * step, 2)
        misfit, gradient = log_loss(np.exp(log_slopes), offsets)
        apart = (log_slopes - log_slopes.mean()) / SLOPE_SPREAD
        gradient[0] += apart / SLOPE_SPREAD
        return misfit + apart @ apart / 2, unit * gradient.ravel()

    bounds = np.repeat([3.0, 50.0], classes) / unit
    limits = {"bounds": np.column_stack([-bounds, bounds]), "options": {"maxiter": 40}}
    step = minimize(
        cost, np.zeros_like(start), jac=True, method="L-BFGS-B", tol=TOLERANCE, **limits
    ).x
    log_slopes, offsets = np.split(start + unit * step, 2)
    return np.exp(log_slopes), offsets


def usual_k(classes: int) -> float:
    """Guess the number of classes per image. COCO's 2 to 80 commonest follow this closely."""
    return float(min(classes**0.25, 3))


def class_shares(
    labels: Labels, val: Labels, k: float | None, weights: Floats | None = None
) -> Floats:
    """Estimate the (L,) share of images that contain each class.

    The shares are counted on the fully labelled images of `val`, each with its entry in `weights`.
    The count is steadied by a guess: the share of each class in the training `labels`, plus an
    equal part of the positives that are missing if an image has `k` classes.
    """
    counts = val.countable * (1.0 if weights is None else weights)
    # Where the count leaves out images without a class, the training labels give their share.
    filled = 1.0 if val.fully_labelled.all() else 1 - labels.blank.mean()
    positives, images = filled * counts @ val.present, counts.sum()
    named = labels.present.mean(axis=0)
    k = k or (positives.sum() / images if images else filled * usual_k(len(named)))
    guess = named + max(k - named.sum(), 0) / len(named)
    shares = (positives + PRIOR_IMAGES * guess) / (images + PRIOR_IMAGES)
    return np.asarray(shares.clip(1e-6, 1 - 1e-6))


def shares_of(run: RunState, group: RunGroup) -> Floats:
    """Estimate a run's class shares on validation, or else on fully labelled training images."""
    labels = run.labels[group.rows]
    if run.val_known.countable.any():
        return class_shares(labels, run.val_known, group.k, run.val_weights)
    return class_shares(labels, run.labels, group.k, run.train_weights)


def fit_on_validation(run: RunState, val: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return each class's slope and offset that turn standardised validation scores into logits."""
    if run.can_validate:
        return fit_platt(val, run.val_known, run.val_weights)
    # Positives alone show how sharp the scores are, but not how common a class is.
    slopes, _ = fit_platt(val, Labels.of(run.val_known.present))
    return slopes, offsets_for_shares(slopes * val, shares)


def offsets_for_shares(logits: Floats, shares: Floats) -> Floats:
    """Return the (L,) offsets that make each class's mean probability equal to its share."""
    low, high = np.full_like(shares, -50), np.full_like(shares, 50)
    against = np.exp(-logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT), dtype=np.float32)
    for _ in range(20):
        middle = (low + high) / 2
        odds = np.exp(middle, dtype=np.float32)
        total = sum((odds / (odds + against[rows])).sum(axis=0) for rows in _chunks(logits))
        too_likely = total > shares * len(logits)
        low, high = np.where(too_likely, low, middle), np.where(too_likely, middle, high)
    return middle


def guessed(scores: Floats, named: Bools, shares: Floats) -> Calibration:
    """Calibrate without any full label.

    The slopes are fitted to the `named` positives (N, L), and the offsets are set so that each
    class is predicted for its expected share of the images, unless the scores rule that share out.
    """
    mean, deviation = scores.mean(axis=0), scores.std(axis=0).clip(1e-4)
    centred = (scores - mean) / deviation
    factors = fit_platt(centred, Labels.of(named))[0]
    centred *= factors
    slopes = factors / deviation
    shares = np.minimum(shares, _largest_shares(scores, named))
    offsets = offsets_for_shares(centred, shares) - slopes * mean
    nothing = np.zeros(len(scores), bool)
    return _with_thresholds(slopes, offsets, scores, nothing, named[nothing], np.ones(0))


def _largest_shares(scores: Floats, named: Bools) -> Floats:
    """Bound each class's share by how many unlabelled images score like its labelled ones.

    Where classes exclude each other, hardly any do, and a guessed share would force wrong tags.
    Three quarters of the named positives pass their lower quartile. Missed positives are harder
    to see, so only half of them are expected to.
    """
    largest = np.ones(named.shape[1])
    for column in np.flatnonzero(named.sum(axis=0) >= FEWEST_NAMED):
        own, others = scores[named[:, column], column], scores[~named[:, column], column]
        largest[column] = (len(own) + 2 * (others >= np.quantile(own, 0.25)).sum()) / len(scores)
    return largest


def fitted(
    guess: Calibration, scores: Floats, labelled: Bools, present: Bools, weights: Floats
) -> Calibration:
    """Correct a guessed calibration with fully labelled images, as far as their evidence goes.

    A small pilot, or a class that the pilot hardly contains, therefore does no harm. `scores` are
    those of images that were not trained on, and `labelled` marks the fully labelled ones among
    them. `present` and `weights` have a row for each of the labelled images.
    """
    if not labelled.any():
        return guess
    factors, shifts = _correction(guess.logits(scores[labelled]), present, weights)
    slopes, offsets = factors * guess.slopes, factors * guess.offsets + shifts
    return _with_thresholds(slopes, offsets, scores, labelled, present, weights)


def _correction(logits: Floats, present: Bools, weights: Floats) -> tuple[Floats, Floats]:
    """Logistic regression on the logits, with normal priors centred on no change.

    Each class's log slope and offset are the sum of a common part and its own. Newton's method
    needs few steps, and each is cheap because the classes interact only through the common part.
    """
    logits, classes = logits.astype(np.float32), logits.shape[1]
    priors = np.array([[*COMMON_SPREAD.values()]] + [[*CLASS_SPREAD.values()]] * classes) ** -2.0
    log_loss = _log_loss(logits, present, weights[:, None])

    def line(values: Floats) -> tuple[Floats, Floats]:
        log_factors, shifts = (values[0] + values[1:]).T
        return np.exp(log_factors.clip(-5, 5)), shifts

    def cost(values: Floats) -> tuple[float, Floats]:
        misfit, by_class = log_loss(*line(values))
        gradient = np.vstack([by_class.sum(axis=1), by_class.T]) + priors * values
        return misfit + (priors * values**2).sum() / 2, gradient

    def newton_step(values: Floats, gradient: Floats) -> Floats:
        factors, shifts = np.array(line(values), np.float32)
        moments = np.zeros((3, classes))
        for rows in _chunks(logits):
            scaled = factors * logits[rows]
            spread = (p := sigmoid(scaled + shifts)) * (1 - p)
            powers = spread, (first := spread * scaled), first * scaled
            moments += [weights[rows].astype(np.float32) @ each for each in powers]
        curvature = moments.T[:, [[2, 1], [1, 0]]]  # (L, 2, 2), of the log slope and the offset
        inverse = np.linalg.inv(curvature + np.diag(priors[1]))
        own, taken = (inverse @ gradient[1:, :, None])[..., 0], inverse @ curvature
        left = np.diag(priors[0]) + (curvature - curvature @ taken).sum(axis=0)
        common = np.linalg.solve(left, gradient[0] - np.einsum("lij,lj->i", curvature, own))
        return np.vstack([common, own - taken @ common])

    values = np.zeros_like(priors)
    total, gradient = cost(values)
    for _ in range(NEWTON_STEPS):
        step = newton_step(values, gradient)
        while np.vdot(gradient, step) > LEAST_GAIN * total:
            if (trial := cost(values - step))[0] < total:
                break
            step /= 2
        else:
            return line(values - step)
        values, (total, gradient) = values - step, trial
    return line(values)


def _with_thresholds(
    slopes: Floats,
    offsets: Floats,
    scores: Floats,
    labelled: Bools,
    present: Bools,
    weights: Floats,
) -> Calibration:
    """Choose the common threshold with the best micro-F1, and shrink each class's own towards it.

    Hits are counted on the labelled images, and on all images as the probabilities expect them.
    """
    line = np.array([slopes, offsets], np.float32)
    parts, positives = [], 0.0
    for rows in _chunks(scores):
        expected = sigmoid(scores[rows] * line[0] + line[1])
        positives += float(expected.sum())
        parts.append(_candidates(expected)[1:])
    label, chances = map(np.concatenate, zip(*parts, strict=True))
    each, classes = GUESS_IMAGES / len(scores), scores.shape[1]
    counts = each * _counts(label, chances, [chances, None], classes)
    image, label, chances = _candidates(sigmoid(scores[labelled] * line[0] + line[1]))
    right = weights[image] * present[image, label]
    hits, guesses = counts + _counts(label, chances, [right, weights[image]], classes)
    positives = each * positives + weights @ present.sum(axis=1)
    f1 = 2 * hits.sum(axis=1) / (guesses.sum(axis=1) + positives)
    common = THRESHOLDS[f1.argmax()]
    # A further prediction raises micro-F1 if it is right more often than F1 / 2.
    own = THRESHOLDS[(hits - f1.max() / 2 * guesses).argmax(axis=0)]
    trust = present.sum(axis=0) / (present.sum(axis=0) + HALF_TRUSTED)
    return Calibration(slopes, offsets, trust * own + (1 - trust) * common)


def _candidates(probabilities: Floats) -> tuple[Ints, Ints, Floats]:
    """Image, class and probability of those that reach the lowest threshold, which are few."""
    found = np.flatnonzero(probabilities >= THRESHOLDS[0])
    return *np.divmod(found, probabilities.shape[1]), probabilities.flat[found]


def _counts(label: Ints, chances: Floats, weights: list[Floats | None], classes: int) -> Floats:
    """(weights, thresholds, L) the weighted number of tags at each threshold."""
    size = len(THRESHOLDS) + 1
    bins = np.searchsorted(THRESHOLDS, chances, side="right") * classes + label
    counts = [np.bincount(bins, each, size * classes).reshape(size, classes) for each in weights]
    return np.cumsum(np.array(counts, float)[:, :0:-1], axis=1)[:, ::-1]


def rescale_with_loss(
    run: RunState, group: RunGroup, loss: Loss, logits_of: Callable[[Ints], "Tensor"]
) -> tuple[float, Floats]:
    """Return the scale and the (L,) offsets that minimise the run's own loss on its own labels.

    From a zero start, the ranking is at its best long before the logits have moved far from 0, so
    every probability is still near 0.5. `logits_of` gives the best layer's logits on training rows.
    """
    import torch

    from spml_core.training.batch import Batch

    winner, classes = run.winner(), run.labels.present.shape[1]
    assert winner is not None
    chunks, size = [], min(MOST_IMAGES, max(MOST_LABELS // classes, 8))
    for rows in np.array_split(group.rows, 1 + len(group.rows) // size):
        logits, labels = logits_of(rows)[None], run.labels[rows]
        device = logits.device
        present = torch.as_tensor(labels.present[None], device=device)
        absent = torch.as_tensor(labels.absent[None], device=device)
        chunks.append((logits, present, absent, labels.absent.any()))
    parameters = {
        name: torch.full((1, 1, 1), value, device=device)
        for name, value in winner.settings.parameters.items()
    }
    epoch = int(np.argmax(winner.val_maps)) + 1

    # The offsets, then the scale's logarithm. Rprop needs no learning rate, whatever the loss.
    fit = torch.zeros(classes + 1, device=device)
    limit, stride = torch.full_like(fit, LARGEST_OFFSET), torch.full_like(fit, 0.6)
    limit[-1], stride[-1] = LARGEST_LOG_SCALE, 0.15
    direction = torch.zeros_like(fit)
    for _ in range(RESCALING_STEPS):
        trial = fit.clone().requires_grad_()
        for logits, present, absent, any_absent in chunks:
            z = logits * trial[-1].exp() + trial[:-1]
            negative = absent.float() if any_absent else None
            # ROLE's table has come to agree with the model, so the model stands in for it.
            memory = torch.zeros_like(z) if loss.remembers else None
            batch = Batch(z, present.float(), negative, epoch, group.k, z.detach(), memory)
            torch.autograd.backward(loss.function(batch, **parameters).mean())
        assert trial.grad is not None
        previous, direction = direction, trial.grad.nan_to_num().sign()
        turned = previous * direction
        stride *= torch.where(turned > 0, 1.2, torch.where(turned < 0, 0.5, 1.0))
        fit = (fit - stride * direction).clamp(-limit, limit)
    return fit[-1].exp().item(), fit[:-1].cpu().numpy()
