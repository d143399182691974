"""Which of a group's layers share a stack, and in what order they see the images."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from spml_core.arrays import Ints
from spml_core.training.calibration import rescale_with_loss
from spml_core.training.features import FeatureSplits
from spml_core.training.hardware import free_memory
from spml_core.training.losses import PAPER_LOSSES, Loss
from spml_core.training.stacking.inputs import Inputs, prepare
from spml_core.training.stacking.trainer import Member, StackTrainer
from spml_core.training.state import RunGroup

OUTRUN_BY = 1.0  # mAP


def advance(
    group: RunGroup,
    loss: Loss,
    features: FeatureSplits,
    *,
    seconds: float = math.inf,
    tick: Callable[[], None] = lambda: None,
) -> None:
    """Train until the group is finished, or pause at the first epoch's end after `seconds`."""
    deadline = time.monotonic() + seconds
    inputs = prepare(features, group.rows, standardise=group.protocol.standardise)
    while members := _next_members(group, loss, inputs):
        trainer = StackTrainer(members, group, loss, inputs)
        first = trainer.candidates[0]
        while all(candidate.status == "training" for candidate in trainer.candidates):
            trainer.train_epoch(batches(group, first.settings.batch_size, first.epochs), tick)
            if group.protocol.patience and group.loss in PAPER_LOSSES:
                _stop_the_outrun(members)
            if time.monotonic() >= deadline:
                break
        trainer.pause()  # the layers that go on are stacked again, without those that stopped
        del trainer
        for run in dict.fromkeys(run for run, _ in members):
            if run.finished and group.protocol.calibrate and (winner := run.winner()):
                weights = winner.best["weights"]
                logits_of = partial(inputs.logits, weights)
                scale, offsets = rescale_with_loss(run, group, loss, logits_of)
                weights *= scale
                weights[:, -1] += offsets
        if time.monotonic() >= deadline:
            return


def batches(group: RunGroup, size: int, epoch: int) -> list[Ints]:
    """The order depends on the seed and the epoch alone, never on the other layers."""
    order = np.random.default_rng([group.seed, 0, epoch]).permutation(group.rows)
    if group.protocol.drop_last and len(order) > size:
        order = order[: len(order) - len(order) % size]
    # Evenly, since Adam would give a last batch of a few images a whole, noisy step.
    return np.array_split(order, math.ceil(len(order) / size))


def _stop_the_outrun(members: list[Member]) -> None:
    """A higher learning rate gains sooner. Once a lower one is well ahead, it has lost.

    That was seen to hold for the paper's losses. Under EPR, a rate can trail and then win.
    Lower rates are trained first, so they have come at least as far, whatever the memory.
    """
    for run, candidate in members:
        own, epochs = candidate.settings, candidate.epochs
        slower = (
            max(other.val_maps[:epochs])
            for other in run.candidates
            if other.status != "diverged" and other.val_maps and other.settings.lr < own.lr
            if (other.settings.batch_size, other.settings.parameters)
            == (own.batch_size, own.parameters)
        )
        if (
            candidate.status == "training"
            and max(slower, default=0) > candidate.val_map + OUTRUN_BY
        ):
            candidate.status = "done"


def _next_members(group: RunGroup, loss: Loss, inputs: Inputs) -> list[Member]:
    waiting = [(run, c) for run in group.runs for c in run.candidates if c.status == "training"]
    if not waiting:
        return []
    # Those that have begun go first, so that few hold their state at any time.
    lead = max((candidate for _, candidate in waiting), key=lambda candidate: candidate.epochs)
    place = (lead.settings.batch_size, lead.epochs)
    alike = [(run, c) for run, c in waiting if (c.settings.batch_size, c.epochs) == place]
    return alike[: _layers_that_fit(group, loss, inputs, lead.settings.batch_size)]


def _layers_that_fit(group: RunGroup, loss: Loss, inputs: Inputs, batch_size: int) -> int:
    images, classes = group.runs[0].labels.present.shape
    numbers_per_class = (
        8 * len(inputs.centre)  # weights, moments and gradient, and their paused copies
        + 3 * len(inputs.val.rows)  # validation scores while they are sorted
        + 30 * batch_size  # the loss's intermediate results
        + images * (3 * loss.learns_labels + 2 * loss.remembers + 12 * bool(loss.after_epoch))
    )
    return max(1, free_memory(inputs.centre.device) // 2 // (4 * classes * numbers_per_class))
