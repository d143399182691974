"""`Lab`'s calls that train runs, and read one of them."""

import warnings
from collections.abc import Collection
from typing import Any

import pandas as pd

from spml_core.api.base import Calls
from spml_core.arrays import Floats
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.runs import explanations, grid, planning, records
from spml_core.pipeline.runs.grid import Cell, TrainingGrid
from spml_core.pipeline.runs.planning import TrainingPlan
from spml_core.pipeline.runs.records import Place
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.workspace.runs import Run


class RunCalls(Calls):
    def train(self, name: str, **settings: Any) -> pd.DataFrame:
        """Train every combination that is not stored yet, in this process. A row for each run."""
        plan = self.plan_training(name, **settings)
        for bias, reason in plan.left_out.items():
            warnings.warn(f"Left out {bias}: {reason}", stacklevel=2)
        self._carry_out(plan)
        return records.describe_runs(plan.finished())

    def plan_training(self, name: str, **settings: Any) -> TrainingPlan:
        """What `train` would do and how long it should take, to hand to `start`."""
        return planning.plan_training(self._store(name), self._settings(**settings))

    def _settings(self, **typed: Any) -> TrainingSettings:
        return TrainingSettings(options=self._options()).updated(**typed)

    def plan_grid(self, name: str, **settings: Any) -> TrainingGrid:
        """What `plan_training` plans, as cells that can be trained and cancelled one by one."""
        return grid.plan_grid(self._store(name), self._settings(**settings))

    def cells(self, planned: TrainingGrid) -> dict[Place, Cell]:
        """Each cell's finished runs and progress, by row and column, such as ("an", "size")."""
        return planned.cells(Queue(self._workspace))

    def start_cells(
        self, planned: TrainingGrid, cells: Collection[Place] | None = None
    ) -> list[Job]:
        """Hand these cells, or all, to a background worker."""
        return planned.train(Queue(self._workspace), cells)

    def cancel_cells(self, planned: TrainingGrid, cells: Collection[Place]) -> None:
        """Stop these cells. The others of their jobs go on."""
        planned.cancel(Queue(self._workspace), cells)

    def runs(self, name: str, *, study: str | None = None) -> pd.DataFrame:
        """A row for each stored run; by default, of any features and protocol."""
        return records.describe_runs(records.of_study(self._store(name), study))

    def scores(self, name: str, run: str) -> pd.DataFrame:
        """A run's logits: a row for each test image, and a column for each class."""
        store = self._store(name)
        return records.score_table(store, store.require(Run, run))

    def test_labels(self, name: str) -> pd.DataFrame:
        """The truth for `scores`, row for row: 1 is present, 0 absent, and empty unknown."""
        return records.truth_table(self._store(name))

    def weights(self, name: str, run: str) -> bytes:
        """An .npz file of a run's weights, its classes and its record."""
        store = self._store(name)
        return records.weights_npz(store, store.require(Run, run))

    def name_trust(self, name: str, run: str | None = None) -> pd.DataFrame:
        """For each class: what a `regions-names` run read, and whether it trusted that."""
        store = self._store(name)
        return explanations.name_trust(
            store, explanations.named_or_newest(store, run, explanations.judged_names)
        )

    def heat_map(self, name: str, run: str | None, image: str | int, class_name: str) -> Floats:
        """Where a run sees a class: probabilities on a grid that covers the whole photograph."""
        store = self._store(name)
        found = explanations.named_or_newest(store, run, explanations.has_heat_maps)
        return explanations.heat_map(store, found, store.dataset.find(str(image)), class_name)
