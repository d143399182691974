"""Pooled features as tensors on the best device, scaled as the protocol asks."""

import threading
from dataclasses import dataclass
from math import prod
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from spml_core.arrays import Floats, Ints, digest
from spml_core.devices import best_device
from spml_core.training.features import FeatureSplits, Rows, blocks
from spml_core.training.hardware import free_memory


class Scaled:
    """One split. It is held on the device if it fits there, and otherwise read as it is needed."""

    def __init__(self, rows: Rows, centre: Tensor, scale: float) -> None:
        self.rows, self.centre, self.scale = rows, centre, scale
        self._held: Tensor | None = None
        if 4 * prod(rows.shape) < free_memory(centre.device) // 3:
            held = centre.new_empty(rows.shape)
            for block in blocks(rows):
                held[block] = self[block]
            self._held = held

    def __getitem__(self, images: slice | Ints) -> Tensor:
        device = self.centre.device
        if self._held is None:
            read = torch.tensor(self.rows[images], dtype=torch.float32, device=device)
            return read.sub_(self.centre).div_(self.scale)
        if isinstance(images, slice):
            return self._held[images]
        return self._held.index_select(0, torch.as_tensor(images, device=device))


@dataclass(frozen=True)
class Inputs:
    train: Scaled
    val: Scaled
    centre: Tensor  # (D,)
    scale: float

    def for_raw_features(self, weight: Tensor, bias: Tensor) -> Floats:
        """(L, D + 1) weights with the scaling folded in, and the bias last."""
        weight = weight / self.scale
        return torch.column_stack([weight, bias - weight @ self.centre]).cpu().numpy()

    def logits(self, raw_weights: Floats, rows: Ints) -> Tensor:
        """(rows, L) on training images, of weights that `for_raw_features` gave."""
        weights = torch.as_tensor(raw_weights, device=self.centre.device)
        weight, bias = weights[:, :-1], weights[:, -1]
        return self.train[rows] @ (self.scale * weight.T) + (bias + weight @ self.centre)


_latest: WeakKeyDictionary[FeatureSplits, tuple[str, Inputs]] = WeakKeyDictionary()
_preparing = threading.Lock()


def prepare(features: FeatureSplits, rows: Ints, *, standardise: bool) -> Inputs:
    """The latest inputs are kept for as long as the features live."""
    key = digest(standardise and rows)
    with _preparing:
        if features not in _latest or _latest[features][0] != key:
            _latest.pop(features, None)  # first, so that memory never holds both
            train, val = features.train.pooled, features.val.pooled
            # On the rows in use: an offset in them would be learnt in place of the bias.
            mean, scale = _spread(train, rows) if standardise else (np.zeros(train.shape[1]), 1.0)
            centre = torch.tensor(mean, dtype=torch.float32, device=best_device())
            splits = Scaled(train, centre, scale), Scaled(val, centre, scale)
            _latest[features] = key, Inputs(*splits, centre, scale)
        return _latest[features][1]


def _spread(pooled: Rows, rows: Ints) -> tuple[Floats, float]:
    """The mean vector of these rows, and the deviation of all their numbers from it."""
    used = np.isin(np.arange(len(pooled)), rows)
    sums = (pooled[block][used[block]].sum(axis=0, dtype=float) for block in blocks(pooled))
    mean = sum(sums, np.zeros(pooled.shape[1])) / len(rows)
    squares = sum(np.square(pooled[block][used[block]] - mean).sum() for block in blocks(pooled))
    return mean, float(np.sqrt(squares / (len(rows) * len(mean) - 1))) or 1.0
