"""One epoch of many linear layers that see the same batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from spml_core.arrays import Array, Bools, Ints
from spml_core.metrics import mean_average_precision
from spml_core.training.batch import Batch
from spml_core.training.losses import Loss
from spml_core.training.role_table import RoleTables, first_table
from spml_core.training.stacking.inputs import Inputs
from spml_core.training.stacking.layers import StackedLayers
from spml_core.training.state import CandidateState, RunGroup, RunState

Member = tuple[RunState, CandidateState]
SCORED_AT_ONCE = 4096  # images


class StackTrainer:
    """Trains candidates of one group that have the same batch size and are at the same epoch."""

    def __init__(self, members: list[Member], group: RunGroup, loss: Loss, inputs: Inputs) -> None:
        self.members, self.group, self.loss, self.inputs = members, group, loss, inputs
        self.candidates = [candidate for _, candidate in members]
        self.device = inputs.centre.device
        states = [each.paused or self._first_state(run, each) for run, each in members]
        self.steps = int(states[0]["steps"])
        lr = self._per_layer(each.settings.lr for each in self.candidates)
        self.layers = StackedLayers(states, lr, self.steps)
        self.parameters = {
            name: self._per_layer(each.settings.parameters[name] for each in self.candidates)
            for name in self.candidates[0].settings.parameters
        }
        self.tables = None
        if loss.learns_labels:
            writable = (np.require(state["table"], requirements="W") for state in states)
            tables = [torch.from_numpy(table).to(self.device) for table in writable]
            self.tables = RoleTables(tables, states[0]["last_visit"].copy(), lr)
        self.memory = None
        if loss.remembers:
            self.memory = self._tensor(np.stack([state["memory"] for state in states]))
        runs = list(dict.fromkeys(run for run, _ in members))
        self.run_of_layer = self._tensor([runs.index(run) for run, _ in members])
        self.present = [run.labels.present for run in runs]
        any_absent = any(run.labels.absent.any() for run in runs)
        self.absent = [run.labels.absent for run in runs] if any_absent else None
        for each in self.candidates:
            each.paused = {}

    def train_epoch(self, batches: Iterable[Ints], tick: Callable[[], None]) -> None:
        epoch = self.candidates[0].epochs + 1
        costs = []
        for rows in batches:
            costs.append(self._step(rows, epoch))
            tick()
        if self.loss.after_epoch:
            self._after_epoch(self.loss.after_epoch, epoch)
        losses = torch.stack(costs).mean(0).tolist()
        for index, (candidate, loss, val_map) in enumerate(
            zip(self.candidates, losses, self._validate(), strict=True)
        ):
            if candidate.end_epoch(loss, val_map, self.group.protocol):
                layer = self.layers.weights(index)
                candidate.best = {"weights": self.inputs.for_raw_features(*layer)}

    def pause(self) -> None:
        """Hand each unfinished candidate its state, from which any trainer can go on."""
        for index, candidate in enumerate(self.candidates):
            if candidate.status == "training":
                candidate.paused = self.layers.state(index) | {"steps": np.array(self.steps)}
                if self.tables:
                    candidate.paused["table"] = self.tables.tables[index].cpu().numpy()
                    candidate.paused["last_visit"] = self.tables.last_visit
                if self.memory is not None:
                    candidate.paused["memory"] = self.memory[index].cpu().numpy().copy()

    def _step(self, rows: Ints, epoch: int) -> Tensor:
        self.steps += 1
        x = self.inputs.train[rows]
        z = self.layers.logits(x).requires_grad_()
        g = None
        if self.tables:
            g = self.tables.fetch(self._tensor(rows), self.steps).requires_grad_()
        with self._batch(z, rows, epoch, g) as batch:
            cost = self.loss.function(batch, **self.parameters).mean((1, 2))
        gradients = torch.autograd.grad(cost.sum(), [z] if g is None else [z, g])
        self.layers.step(x, gradients[0])
        if self.tables:
            self.tables.apply(gradients[1])
        return cost.detach()

    def _after_epoch(self, look: Callable[..., None], epoch: int) -> None:
        parts = np.array_split(self.group.rows, 1 + len(self.group.rows) // SCORED_AT_ONCE)
        z = torch.cat([self.layers.logits(self.inputs.train[rows]) for rows in parts], dim=1)
        with self._batch(z, self.group.rows, epoch) as everything:
            look(everything, **self.parameters)

    @contextmanager
    def _batch(self, z: Tensor, rows: Ints, epoch: int, g: Tensor | None = None) -> Iterator[Batch]:
        absent = self._masks(self.absent, rows) if self.absent else None
        memory = None if self.memory is None else self.memory[:, rows]
        yield Batch(z, self._masks(self.present, rows), absent, epoch, self.group.k, g, memory)
        if self.memory is not None and memory is not None:
            self.memory[:, rows] = memory

    def _masks(self, by_run: list[Bools], rows: Ints) -> Tensor:
        chosen = self._tensor(np.array([mask[rows] for mask in by_run], np.float32))
        return chosen.index_select(0, self.run_of_layer)

    def _validate(self) -> list[float]:
        val_maps: list[float] = []
        for labels, shared in itertools.groupby(self.members, lambda member: member[0].val_labels):
            layers = slice(len(val_maps), len(val_maps) + len(list(shared)))
            shape = (layers.stop - layers.start, *labels.present.shape[::-1])
            scores = np.empty(shape, np.float32)
            for start in range(0, len(labels), SCORED_AT_ONCE):
                block = slice(start, start + SCORED_AT_ONCE)
                logits = self.layers.logits_by_class(self.inputs.val[block], layers)
                scores[..., block] = logits.cpu().numpy()
            finite = np.isfinite(scores).all(axis=(1, 2))
            scores[~finite] = 0
            maps = mean_average_precision(labels, scores.swapaxes(1, 2))
            val_maps += np.where(finite, maps, np.nan).tolist()
        return val_maps

    def _first_state(self, run: RunState, candidate: CandidateState) -> dict[str, Array]:
        (images, classes), width = run.labels.present.shape, len(self.inputs.centre)
        start = np.zeros((3, classes, width + 1), np.float32)
        if self.group.protocol.random_start:  # as torch.nn.Linear
            uniform = np.random.default_rng([self.group.seed, 1]).uniform
            start[0] = uniform(-1, 1, start[0].shape) / np.sqrt(width)
        elif self.loss.starts_low:
            positives = run.labels.present[self.group.rows].sum(axis=0)
            start[0, :, -1] = np.log((positives + 1) / (len(self.group.rows) - positives + 1))
        start /= np.float32(candidate.settings.lr)
        state = {"weight": start[..., :-1], "bias": start[..., -1], "steps": np.array(0)}
        if self.loss.learns_labels:
            state["table"] = first_table(run.labels, self.group.seed)
            state["last_visit"] = np.zeros(images, np.int64)
        if self.loss.remembers:
            state["memory"] = np.zeros((images, classes), np.float32)
        return state

    def _per_layer(self, values: Iterable[float]) -> Tensor:
        return self._tensor(list(map(float, values))).view(-1, 1, 1)

    def _tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, device=self.device)
