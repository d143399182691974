"""Features as tensors on the best device, scaled as the protocol asks."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import psutil
import torch
from torch import Tensor

from spml_core.arrays import Floats, Ints, digest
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


_prepared: WeakKeyDictionary[Features, dict[str, Inputs]] = WeakKeyDictionary()


def prepare(features: Features, *, standardise: bool, rows: Ints | None = None) -> Inputs:
    """Standardised on the `rows` in use: an offset in them would be learnt in place of the bias.

    The latest is kept for as long as the features live.
    """
    used = slice(None) if rows is None or len(rows) == len(features.train) else rows
    made, key = _prepared.setdefault(features, {}), digest(standardise, standardise and rows)
    if key not in made:
        made.clear()
        device = torch.accelerator.current_accelerator(check_available=True)
        train, val = (
            torch.tensor(split, dtype=torch.float32, device=device)
            for split in (features.train, features.val)
        )
        centre, scale = torch.zeros_like(train[0]), 1.0
        if standardise:
            centre = train[used].mean(0)
            scale = float(train.sub_(centre)[used].std()) or 1.0
            train.div_(scale)
            val.sub_(centre).div_(scale)
        made[key] = Inputs(train, val, centre, scale)
    return made[key]


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available
