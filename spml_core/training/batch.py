"""The logits and labels of one training step, as a loss receives them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


@dataclass(frozen=True)
class Batch:
    """One step of H candidates on B images and L classes. Tensors are (H, B, L), masks 0 or 1."""

    z: Tensor  # logits
    named: Tensor  # labels known to be positive
    known_negative: Tensor | None = None  # labels known to be absent, if there are any
    epoch: int = 1
    k: float | None = None  # expected positives per image
    g: Tensor | None = None  # ROLE's learnt logits of the labels themselves
    memory: Tensor | None = None  # 0 at first; what the loss writes there is kept for these labels

    @cached_property
    def p(self) -> Tensor:
        return self.z.sigmoid()

    @cached_property
    def log_p(self) -> Tensor:
        return logsigmoid(self.z)

    @cached_property
    def log_not_p(self) -> Tensor:
        """log(1 - p)"""
        return logsigmoid(-self.z)

    @property
    def classes(self) -> int:
        return self.z.shape[-1]

    @property
    def unknown(self) -> Tensor:
        return 1 - (self.named if self.known_negative is None else self.named + self.known_negative)

    def at(self, z: Tensor) -> Self:
        """The same labels, with other logits."""
        return replace(self, z=z)

    def cross_entropy(self, target: Tensor | float) -> Tensor:
        """-t log p - (1 - t) log(1 - p)"""
        return -self.log_not_p - target * self.z

    def cost(
        self, *, named: Tensor, unknown: Tensor | float, negative: Tensor | None = None
    ) -> Tensor:
        """Give each label the cost for its state. A known negative costs -log(1 - p) by default."""
        cost = torch.as_tensor(unknown, dtype=named.dtype, device=named.device)
        cost = cost.lerp(named, self.named)
        if self.known_negative is None:
            return cost
        return cost.lerp(-self.log_not_p if negative is None else negative, self.known_negative)

    def likeliest_unknown(self, share: Tensor) -> Tensor:
        """Mask of each candidate's ceil(B L share) unknown labels with the highest logits."""
        unknown = self.unknown
        logits = self.z.detach().masked_fill(unknown == 0, -torch.inf).flatten(1)
        # Shrunk a little, so that float32's error cannot lift a whole number to the next.
        counts = (share.view(-1, 1) * logits.shape[1] * (1 - 1e-6)).ceil()
        top = logits.topk(min(int(counts.max()), logits.shape[1])).indices
        chosen = torch.arange(top.shape[1], device=top.device) < counts
        mask = torch.zeros_like(logits).scatter_(1, top, chosen.to(logits.dtype))
        return mask.view(self.z.shape) * unknown
