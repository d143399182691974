"""Training a group of runs: which heads share a pack, and in what order they see the images."""

import math
import time
from collections.abc import Callable

import numpy as np

from spml_core.arrays import Ints
from spml_core.training.calibration import calibrate
from spml_core.training.hardware import free_memory
from spml_core.training.inputs import Inputs, prepare
from spml_core.training.losses import Loss
from spml_core.training.pack import Pack
from spml_core.training.state import Features, Group, Head, Search


def advance(
    group: Group,
    loss: Loss,
    features: Features,
    *,
    seconds: float = math.inf,
    tick: Callable[[], None] = lambda: None,
) -> None:
    """Train until the group is finished, or pause at the first epoch's end after `seconds`.

    `tick` is called after every step, and may raise to cancel.
    """
    deadline = time.monotonic() + seconds
    inputs = prepare(features, group.rows, standardise=group.protocol.standardise)
    while members := _next_members(group, loss, inputs):
        pack = Pack(members, group, loss, inputs)
        first = pack.heads[0]
        while all(head.status == "training" for head in pack.heads):
            pack.train_epoch(batches(group, first.candidate.batch_size, first.epochs), tick)
            if time.monotonic() >= deadline:
                break
        pack.pause()  # the heads that go on are packed again, without those that stopped
        del pack
        for search in dict.fromkeys(search for search, _ in members):
            if search.finished and group.protocol.calibrate:
                calibrate(search, group, loss, inputs)
        if time.monotonic() >= deadline:
            return


def batches(group: Group, size: int, epoch: int) -> list[Ints]:
    """The order depends on the seed and the epoch alone, never on the other heads."""
    order = np.random.default_rng([group.seed, 0, epoch]).permutation(group.rows)
    if group.protocol.drop_last and len(order) > size:
        order = order[: len(order) - len(order) % size]
    # Evenly, since Adam would give a last batch of a few images a whole, noisy step.
    return np.array_split(order, math.ceil(len(order) / size))


def _next_members(group: Group, loss: Loss, inputs: Inputs) -> list[tuple[Search, Head]]:
    waiting = [(s, head) for s in group.searches for head in s.heads if head.status == "training"]
    if not waiting:
        return []
    # Heads that have begun go first, so that few hold their state at any time.
    lead = max((head for _, head in waiting), key=lambda head: head.epochs)
    place = (lead.candidate.batch_size, lead.epochs)
    alike = [(s, head) for s, head in waiting if (head.candidate.batch_size, head.epochs) == place]
    return alike[: _heads_that_fit(group, loss, inputs, lead.candidate.batch_size)]


def _heads_that_fit(group: Group, loss: Loss, inputs: Inputs, batch_size: int) -> int:
    images, classes = group.searches[0].named.shape
    numbers_per_class = (
        8 * inputs.train.shape[1]  # weights, moments and gradient, and their paused copies
        + 3 * len(inputs.val)  # validation scores while they are sorted
        + 30 * batch_size  # the loss's intermediate results
        + 3 * images * loss.learns_labels
    )
    return max(1, free_memory(inputs.train.device) // 2 // (4 * classes * numbers_per_class))
