"""`Lab`'s calls behind the buttons that train."""

from collections.abc import Collection, Mapping
from typing import Unpack

from spml_core.jobs.queue import Job, Queue
from spml_core.studies.runs import grid, overlay, undoing
from spml_core.studies.runs.calls import RunCalls, TrainingSettings, WhichTable
from spml_core.studies.runs.grid import Cell, Grid, Place
from spml_core.studies.runs.overlay import Overlay
from spml_core.studies.runs.planning import Plan, Request


class GridCalls(RunCalls):
    def plan_grid(self, name: str, **settings: Unpack[TrainingSettings]) -> Grid:
        """What `plan_training` plans, as cells that can be trained and cancelled one by one."""
        return grid.plan_grid(self._store(name), self._request(Request(), settings))

    def cells(self, planned: Grid) -> dict[Place, Cell]:
        """Each cell's finished runs and progress, by row and column, such as ("an", "size")."""
        return planned.cells(Queue(self._workspace))

    def start_cells(self, planned: Grid, cells: Collection[Place] | None = None) -> list[Job]:
        """Hand these cells, or all, to a background worker."""
        return planned.train(Queue(self._workspace), cells)

    def cancel_cells(self, planned: Grid, cells: Collection[Place]) -> None:
        """Stop these cells. The others of their jobs go on."""
        planned.cancel(Queue(self._workspace), cells)

    def live_curves(self, job: Job) -> Overlay:
        """The learning curves of the runs that a job is training now."""
        return overlay.of_job(Queue(self._workspace), job)

    def plan_undoing(
        self,
        name: str,
        *,
        names: Mapping[str, str] | None = None,
        scheduler: str | None = None,
        **which: Unpack[WhichTable],
    ) -> Plan:
        """The models that see regions and read class names, on a table's biases, for `start`."""
        table, queue = self._table(name, **which), Queue(self._workspace, start_workers=False)
        return undoing.plan_undoing(table, queue, names or {}, scheduler)
