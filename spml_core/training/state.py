"""What training reads and how far it has come: plain arrays that can be saved or sent away."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from spml_core.arrays import Array, Bools, Floats, Ints
from spml_core.training.protocols import Candidate, SearchProtocol

LEAST_GAIN = 0.1  # in mAP; a smaller one does not count against `patience`


@dataclass(frozen=True, eq=False)
class Features:
    """(images, D) for each split."""

    train: Floats
    val: Floats
    test: Floats


@dataclass(eq=False)
class Head:
    """One linear layer, trained with one candidate's settings."""

    candidate: Candidate
    status: Literal["training", "done", "diverged"] = "training"
    losses: list[float] = field(default_factory=list)  # one for each finished epoch
    val_maps: list[float] = field(default_factory=list)
    best: Floats | None = None  # (L, D + 1) at the best epoch, for raw features; the bias is last
    paused: dict[str, Array] = field(default_factory=dict)  # all else that resuming needs

    @property
    def epochs(self) -> int:
        return len(self.val_maps)

    def end_epoch(self, loss: float, val_map: float, protocol: SearchProtocol) -> bool:
        """Record an epoch, decide whether to stop, and say whether it is the best so far."""
        if not np.isfinite([loss, val_map]).all():
            self.status, self.best = "diverged", None
            return False
        self.losses.append(loss)
        self.val_maps.append(val_map)
        earlier = self.val_maps[: -protocol.patience] if protocol.patience else []
        stalled = bool(earlier) and max(self.val_maps) < max(earlier) + LEAST_GAIN
        if stalled or self.epochs == protocol.epochs:
            self.status = "done"
        return int(np.argmax(self.val_maps)) == self.epochs - 1


@dataclass(eq=False)
class Search:
    """One run: its labels, and a head for each candidate."""

    key: str
    named: Bools  # (training images, L) known positives
    complete: Bools  # (training images,) where every other label is known to be negative
    val_labels: Bools
    heads: list[Head]

    @property
    def finished(self) -> bool:
        return all(head.status != "training" for head in self.heads)

    def winner(self) -> Head | None:
        """The head that did best on validation; None if all diverged."""
        done = [head for head in self.heads if head.status == "done"]
        return max(done, key=lambda head: max(head.val_maps), default=None)


@dataclass(eq=False)
class Group:
    """Runs that can share matrix products: one loss, and one seed, hence one order of batches."""

    loss: str
    protocol: SearchProtocol
    seed: int
    k: float | None
    rows: Ints  # the training images in use
    searches: list[Search]


def score(weights: Floats, features: Floats) -> Floats:
    """(images, L) logits of a head's `best` weights."""
    return features.astype(np.float32, copy=False) @ weights[:, :-1].T + weights[:, -1]
