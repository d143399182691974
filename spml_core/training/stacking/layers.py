"""H linear layers as one matrix, with Adam."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from spml_core.arrays import Array
from spml_core.training.role_table import BETA1, BETA2, EPS


class StackedLayers:
    """Weights are held divided by their layer's learning rate.

    Adam's step has the size of the learning rate whatever the gradient's, so one fused update at
    rate 1 then moves every layer at its own.
    """

    def __init__(self, states: Sequence[dict[str, Array]], lr: Tensor, steps: int) -> None:
        def stacked(name: str) -> Tensor:
            return torch.cat([torch.tensor(state[name]) for state in states], dim=1).to(lr.device)

        self.lr = lr  # (H, 1, 1)
        self.weight = stacked("weight")  # (3, H L, D): the values, then Adam's two moments
        self.bias = stacked("bias")  # (3, H L)
        self.steps = [torch.tensor(float(steps), device=lr.device) for _ in ("weight", "bias")]
        self._gradient = torch.empty_like(self.weight[0])

    def logits(self, x: Tensor) -> Tensor:
        """(H, B, L)"""
        flat = torch.addmm(self.bias[0], x, self.weight[0].T)
        # Contiguous, since MPS under macOS 14 gives some operations on a view wrong gradients.
        return flat.view(len(x), len(self.lr), -1).transpose(0, 1).contiguous().mul_(self.lr)

    def logits_by_class(self, x: Tensor, layers: slice) -> Tensor:
        """(H, L, images) of some layers, the layout in which scores are sorted."""
        weight, bias = self._by_layer(layers)
        return (weight @ x.T).add_(bias[..., None]).mul_(self.lr[layers])

    def step(self, x: Tensor, logit_gradient: Tensor) -> None:
        flat = logit_gradient.transpose(0, 1).reshape(len(x), -1)
        torch.mm(flat.T, x, out=self._gradient)
        values, means, squares = map(list, zip(self.weight, self.bias, strict=True))
        adam(
            values,
            [self._gradient, flat.sum(0)],
            means,
            squares,
            [],
            self.steps,
            fused=True,
            lr=1.0,
            beta1=BETA1,
            beta2=BETA2,
            eps=EPS,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )

    def weights(self, layer: int) -> tuple[Tensor, Tensor]:
        """One layer's weight (L, D) and bias (L,)."""
        weight, bias = self._by_layer(slice(layer, layer + 1))
        return weight[0] * self.lr[layer], bias[0] * self.lr[layer, 0]

    def state(self, layer: int) -> dict[str, Array]:
        return {
            name: values.chunk(len(self.lr), dim=1)[layer].cpu().numpy().copy()
            for name, values in (("weight", self.weight), ("bias", self.bias))
        }

    def _by_layer(self, layers: slice) -> tuple[Tensor, Tensor]:
        shape, weight = (len(self.lr), -1), self.weight[0]
        return weight.view(*shape, weight.shape[1])[layers], self.bias[0].view(shape)[layers]
