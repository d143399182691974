"""`Lab`'s calls that train runs, take in scores from elsewhere, and read a single run."""

import warnings
from collections.abc import Collection
from typing import Any

import pandas as pd

from spml_core.api.base import Calls
from spml_core.arrays import Floats
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.runs import explanations, external, grid, planning, records
from spml_core.pipeline.runs.external import Arrays
from spml_core.pipeline.runs.grid import Cell, TrainingGrid
from spml_core.pipeline.runs.records import Place
from spml_core.pipeline.runs.settings import TrainingSettings


class RunCalls(Calls):
    def train(self, name: str, **settings: Any) -> pd.DataFrame:
        plan = planning.plan_training(self._store(name), self._training(settings))
        for bias, reason in plan.left_out.items():
            warnings.warn(f"Left out {bias}: {reason}", stacklevel=2)
        self._carry_out(plan)
        return records.describe_runs({plan.store: plan.finished()})

    def plan_grid(self, name: str, **settings: Any) -> TrainingGrid:
        return grid.plan_grid(self._store(name), self._training(settings))

    def cells(self, planned: TrainingGrid) -> dict[Place, Cell]:
        return planned.cells(Queue(self._workspace))

    def start_cells(
        self, planned: TrainingGrid, cells: Collection[Place] | None = None
    ) -> list[Job]:
        return planned.train(Queue(self._workspace), cells)

    def cancel_cells(self, planned: TrainingGrid, cells: Collection[Place]) -> None:
        planned.cancel(Queue(self._workspace), cells)

    def arrays(self, name: str, *, bias: str = "uniform", seed: int = 0, **settings: Any) -> Arrays:
        run = external.one_run(bias, seed, options=self._options(), **settings)
        return external.split_arrays(self._store(name), run, self._carry_out)

    def add_scores(
        self,
        name: str,
        *,
        method: str,
        bias: str = "uniform",
        seed: int = 0,
        test: object,
        val: object = None,
        probabilities: bool | None = None,
        threshold: float = 0.5,
        **settings: Any,
    ) -> dict[str, Any]:
        run = external.add_scores(
            self._store(name),
            external.one_run(bias, seed, options=self._options(), **settings),
            self._carry_out,
            method=method,
            test=test,
            val=val,
            probabilities=probabilities,
            threshold=threshold,
        )
        return records.describe_run(run)

    def runs(self, name: str, *, study: str | None = None) -> pd.DataFrame:
        return records.describe_runs(records.runs_by_version(self._store(name), study))

    def scores(self, name: str, run: str) -> pd.DataFrame:
        return records.score_table(*records.find_run(self._store(name), run))

    def test_labels(self, name: str, run: str | None = None) -> pd.DataFrame:
        store = self._store(name)
        version = records.find_run(store, run)[0] if run else records.study_version(store)
        return records.truth_table(version)

    def weights(self, name: str, run: str) -> bytes:
        return records.weights_npz(*records.find_run(self._store(name), run))

    def name_trust(self, name: str, run: str | None = None) -> pd.DataFrame:
        found = explanations.find_able_run(self._store(name), run, explanations.checked_names)
        return explanations.name_trust(*found)

    def heat_map(self, name: str, run: str | None, image: str | int, class_name: str) -> Floats:
        return explanations.find_heat_map(self._store(name), run, str(image), class_name)

    def _training(self, settings: dict[str, Any]) -> TrainingSettings:
        return TrainingSettings(options=self._options()).updated(**settings)
