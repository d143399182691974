"""One epoch of many heads that see the same batches."""

import itertools
from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from spml_core.arrays import Array, Ints
from spml_core.metrics import mean_average_precision
from spml_core.training.batch import Batch
from spml_core.training.inputs import Inputs
from spml_core.training.label_table import LabelTables, first_table
from spml_core.training.losses import Loss
from spml_core.training.stack import Stack
from spml_core.training.state import Group, Head, Search


class Pack:
    """Heads of one group with the same batch size, at the same epoch."""

    def __init__(
        self, members: list[tuple[Search, Head]], group: Group, loss: Loss, inputs: Inputs
    ) -> None:
        self.members, self.group, self.loss, self.inputs = members, group, loss, inputs
        self.heads = [head for _, head in members]
        self.device = inputs.train.device
        states = [head.paused or self._first_state(search, head) for search, head in members]
        self.steps = int(states[0]["steps"])
        lr = self._per_head(head.candidate.lr for head in self.heads)
        self.stack = Stack(states, lr, self.steps)
        self.parameters = {
            name: self._per_head(head.candidate.parameters[name] for head in self.heads)
            for name in self.heads[0].candidate.parameters
        }
        self.tables = None
        if loss.learns_labels:
            writable = (np.require(state["table"], requirements="W") for state in states)
            tables = [torch.from_numpy(table).to(self.device) for table in writable]
            self.tables = LabelTables(tables, states[0]["last_visit"].copy(), lr)

        searches = list(dict.fromkeys(search for search, _ in members))
        self.search_of_head = self._tensor([searches.index(search) for search, _ in members])
        self.named = self._tensor(np.stack([search.named for search in searches], axis=1))
        complete = np.stack([search.complete for search in searches], axis=1)[..., None]
        self.complete = self._tensor(complete) if complete.any() else None
        for head in self.heads:
            head.paused = {}

    def train_epoch(self, batches: Iterable[Ints], tick: Callable[[], None]) -> None:
        epoch = self.heads[0].epochs + 1
        costs = []
        for rows in batches:
            costs.append(self._step(self._tensor(rows), epoch))
            tick()
        losses = torch.stack(costs).mean(0).tolist()
        for index, (head, loss, val_map) in enumerate(
            zip(self.heads, losses, self._validate(), strict=True)
        ):
            if head.end_epoch(loss, val_map, self.group.protocol):
                head.best = self.inputs.for_raw_features(*self.stack.weights(index))

    def pause(self) -> None:
        """Hand each unfinished head its state, from which any pack can go on."""
        for index, head in enumerate(self.heads):
            if head.status == "training":
                head.paused = self.stack.state(index) | {"steps": np.array(self.steps)}
                if self.tables:
                    head.paused["table"] = self.tables.tables[index].cpu().numpy()
                    head.paused["last_visit"] = self.tables.last_visit

    def _step(self, rows: Tensor, epoch: int) -> Tensor:
        self.steps += 1
        x = self.inputs.train.index_select(0, rows)
        z = self.stack.logits(x).requires_grad_()
        g = self.tables.fetch(rows, self.steps).requires_grad_() if self.tables else None
        named = self._labels(self.named, rows)
        negative = (
            None if self.complete is None else self._labels(self.complete, rows) * (1 - named)
        )
        batch = Batch(z, named, negative, epoch, self.group.k, g)
        cost = self.loss.function(batch, **self.parameters).mean((1, 2))
        gradients = torch.autograd.grad(cost.sum(), [z] if g is None else [z, g])
        self.stack.step(x, gradients[0])
        if self.tables:
            self.tables.apply(gradients[1])
        return cost.detach()

    def _labels(self, by_search: Tensor, rows: Tensor) -> Tensor:
        chosen = by_search.index_select(0, rows).float()
        return chosen.index_select(1, self.search_of_head).transpose(0, 1)

    def _validate(self) -> list[float]:
        val_maps: list[float] = []
        for _, shared in itertools.groupby(self.members, lambda member: id(member[0].val_labels)):
            labels = [search.val_labels for search, _ in shared]
            heads = slice(len(val_maps), len(val_maps) + len(labels))
            scores = self.stack.logits_by_class(self.inputs.val, heads).cpu().numpy()
            finite = np.isfinite(scores).all(axis=(1, 2))
            scores[~finite] = 0
            maps = mean_average_precision(labels[0], scores.swapaxes(1, 2))
            val_maps += np.where(finite, maps, np.nan).tolist()
        return val_maps

    def _first_state(self, search: Search, head: Head) -> dict[str, Array]:
        images, classes = search.named.shape
        width = self.inputs.train.shape[1]
        start = np.zeros((3, classes, width + 1), np.float32)
        if self.group.protocol.random_start:  # as torch.nn.Linear
            uniform = np.random.default_rng([self.group.seed, 1]).uniform
            start[0] = uniform(-1, 1, start[0].shape) / np.sqrt(width)
        elif self.loss.starts_low:
            positives = search.named[self.group.rows].sum(axis=0)
            start[0, :, -1] = np.log((positives + 1) / (len(self.group.rows) - positives + 1))
        start /= np.float32(head.candidate.lr)
        state = {"weight": start[..., :-1], "bias": start[..., -1], "steps": np.array(0)}
        if self.loss.learns_labels:
            state["table"] = first_table(search.named, search.complete, self.group.seed)
            state["last_visit"] = np.zeros(images, np.int64)
        return state

    def _per_head(self, values: Iterable[float]) -> Tensor:
        return self._tensor(list(map(float, values))).view(-1, 1, 1)

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, device=self.device)
