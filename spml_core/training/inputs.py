"""Features as tensors on the best device, scaled as the protocol asks."""

import threading
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from spml_core.arrays import Floats, Ints, digest
from spml_core.devices import best_device
from spml_core.training.state import Features


@dataclass(frozen=True)
class Inputs:
    train: Tensor
    val: Tensor
    centre: Tensor
    scale: float

    def for_raw_features(self, weight: Tensor, bias: Tensor) -> Floats:
        """(L, D + 1) weights with the scaling folded in, and the bias last."""
        weight = weight / self.scale
        return torch.column_stack([weight, bias - weight @ self.centre]).cpu().numpy()

    def logits(self, raw_weights: Floats, rows: Ints) -> Tensor:
        """(rows, L) on training images, of weights that `for_raw_features` gave."""
        weights = torch.as_tensor(raw_weights, device=self.train.device)
        weight, bias = weights[:, :-1], weights[:, -1]
        return self.train[rows] @ (self.scale * weight.T) + (bias + weight @ self.centre)


_latest: WeakKeyDictionary[Features, tuple[str, Inputs]] = WeakKeyDictionary()
_preparing = threading.Lock()


def prepare(features: Features, rows: Ints, *, standardise: bool) -> Inputs:
    """The latest inputs are kept for as long as the features live."""
    key = digest(standardise and rows)
    with _preparing:
        if features not in _latest or _latest[features][0] != key:
            _latest.pop(features, None)  # first, so that memory never holds both
            _latest[features] = key, _inputs(features, rows, standardise)
        return _latest[features][1]


def _inputs(features: Features, rows: Ints, standardise: bool) -> Inputs:
    train, val = (
        torch.tensor(split, dtype=torch.float32, device=best_device())
        for split in (features.train, features.val)
    )
    if not standardise:
        return Inputs(train, val, torch.zeros_like(train[0]), 1.0)
    # On the rows in use: an offset in them would be learnt in place of the bias.
    used = slice(None) if len(rows) == len(train) else rows
    centre = train[used].mean(0)
    scale = float(train.sub_(centre)[used].std()) or 1.0
    return Inputs(train.div_(scale), val.sub_(centre).div_(scale), centre, scale)
