"""One linear layer that scores every region, and its training."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from spml_core.arrays import Array, Bools, Floats, Ints
from spml_core.devices import best_device
from spml_core.labels import Labels
from spml_core.training.batch import Batch
from spml_core.training.features import BLOCK, Rows
from spml_core.training.losses import Loss
from spml_core.training.protocols import Candidate
from spml_core.training.role_table import BETA1, BETA2, EPS, RoleTables, first_table
from spml_core.training.state import RunGroup, Weights
from spml_core.training.two_stage.region_scores import SHORTEST

FIRST_BIAS = -4.0  # from 0, the weights would be spent on pushing every region down

Tick = Callable[[], None]


class Centred:
    """Some images' regions as stored, and what would centre each and scale it to length sqrt(D)."""

    def __init__(self, regions: Rows, rows: Ints, tick: Tick, centre: Tensor | None = None) -> None:
        self.regions, self.rows, self._tick = regions, rows, tick
        self._room = torch.empty((0, *regions.shape[1:]), device=best_device())
        count = math.ceil(len(rows) * math.prod(regions.shape[1:]) / BLOCK)
        self.blocks = np.array_split(rows, min(count, len(rows)))
        if centre is None:
            sums = [self._read(block).sum((0, 1)) for block in self.blocks]
            centre = torch.stack(sums).sum(0) / (len(rows) * regions.shape[1])
        self.centre, self._stretch = centre, centre.new_zeros(regions.shape[:2])
        for block in self.blocks:
            lengths = self._read(block).sub_(centre).norm(dim=-1)
            self._stretch[block] = len(centre) ** 0.5 / lengths.clamp(SHORTEST)

    def logits(self, layer: Tensor, rows: Ints) -> Tensor:
        """(n, K, L). The scaling is applied to the L scores, which are fewer than the D inputs."""
        weight, bias = layer[:, :-1], layer[:, -1]
        centred = torch.nn.functional.linear(self._read(rows), weight, -(weight @ self.centre))
        return bias.addcmul(centred, self._stretch[rows, :, None])

    def scores(self, layer: Floats) -> Floats:
        """(images in use, L): each class's best region."""
        values = torch.tensor(layer, device=self.centre.device)
        return torch.cat([self.logits(values, rows).amax(1) for rows in self.blocks]).cpu().numpy()

    def weights(self, layer: Floats) -> Weights:
        return {"centre": self.centre.cpu().numpy(), "weight": layer[:, :-1], "bias": layer[:, -1]}

    def _read(self, rows: Ints) -> Tensor:
        """Into the same memory each time: fresh pages would take a third of a step's time."""
        self._tick()
        if len(self._room) < len(rows):
            self._room = self._room.new_empty((len(rows), *self._room.shape[1:]))
        return self._room[: len(rows)].copy_(torch.from_numpy(self.regions[rows]))


def first_state(labels: Labels, dimensions: int, loss: Loss, seed: int) -> dict[str, Array]:
    """`adam` is the layer (L, D + 1) with its bias last, then Adam's two moments."""
    adam = np.zeros((3, labels.present.shape[1], dimensions + 1), np.float32)
    adam[0, :, -1] = FIRST_BIAS
    state = {"adam": adam, "steps": np.array(0)}
    if loss.learns_labels:
        state |= {"table": first_table(labels, seed), "last_visit": np.zeros(len(labels), np.int64)}
    if loss.remembers:
        state["memory"] = np.zeros(labels.present.shape, np.float32)
    return state


def train_epoch(
    state: dict[str, Array],
    train: Centred,
    labels: Labels,
    ignored: Bools,
    *,
    group: RunGroup,
    loss: Loss,
    settings: Candidate,
    epoch: int,
) -> float:
    """Advance `state` by the epoch of this number, counted from 1, and return its mean loss."""

    def tensor(values: object) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=train.centre.device)

    adam, steps, costs = tensor(state["adam"]), int(state["steps"]), []
    parameters = {name: tensor([[[value]]]) for name, value in settings.parameters.items()}
    tables, any_absent = None, labels.absent.any()
    if loss.learns_labels:
        visits = state["last_visit"].copy()
        tables = RoleTables([tensor(state["table"])], visits, tensor([[[settings.lr]]]))
    memory = tensor(state["memory"][None]) if loss.remembers else None

    def batch_of(z: Tensor, rows: Ints, g: Tensor | None = None) -> Batch:
        absent = tensor(labels.absent[None, rows]) if any_absent else None
        remembered = None if memory is None else memory[:, rows]
        return Batch(z, tensor(labels.present[None, rows]), absent, epoch, group.k, g, remembered)

    def remember(batch: Batch, rows: Ints) -> None:
        if memory is not None and batch.memory is not None:
            memory[:, rows] = batch.memory

    order = np.random.default_rng([group.seed, 0, epoch]).permutation(group.rows)
    for rows in np.array_split(order, math.ceil(len(order) / settings.batch_size)):
        steps += 1
        layer = adam[0].detach().requires_grad_()
        z = _pooled(train.logits(layer, rows))
        g = tables.fetch(tensor(rows).long(), steps).requires_grad_() if tables else None
        batch = batch_of(z, rows, g)
        cost = (loss.function(batch, **parameters) * tensor(~ignored[None, rows])).mean()
        gradients = torch.autograd.grad(cost, [layer] if g is None else [layer, g])
        _adam_step(adam, gradients[0], settings.lr, steps)
        if tables:
            tables.apply(gradients[1])
        costs.append(cost.detach())
        remember(batch, rows)
    if loss.after_epoch:
        z = torch.cat([_pooled(train.logits(adam[0], rows)) for rows in train.blocks], dim=1)
        loss.after_epoch(everything := batch_of(z, group.rows), **parameters)
        remember(everything, group.rows)
    if memory is not None:
        state["memory"] = memory[0].cpu().numpy()
    state |= {"adam": adam.cpu().numpy(), "steps": np.array(steps)}
    if tables:
        state |= {"table": tables.tables[0].cpu().numpy(), "last_visit": tables.last_visit}
    return torch.stack(costs).mean().item()


def _pooled(regions: Tensor) -> Tensor:
    """(1, n, L): the log of the mean of the exponentials of each image's regions."""
    return regions.logsumexp(1)[None] - math.log(regions.shape[1])


def _adam_step(adam: Tensor, gradient: Tensor, lr: float, step: int) -> None:
    values, mean, square = adam
    mean.lerp_(gradient, 1 - BETA1)
    square.lerp_(gradient.square(), 1 - BETA2)
    values -= lr * (mean / (1 - BETA1**step)) / ((square / (1 - BETA2**step)).sqrt() + EPS)
