"""`Lab`'s calls that read the tables of results."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

import pandas as pd

from spml_core.api.base import Calls
from spml_core.errors import look_up
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.runs.planning import TrainingPlan
from spml_core.pipeline.runs.records import BASELINE, of_study
from spml_core.studies.results import comparison, follow_up, per_class
from spml_core.studies.results import curves as overlay
from spml_core.studies.results.comparison import Difference
from spml_core.studies.results.curves import Overlay
from spml_core.studies.results.table import ResultTable, all_tables, find_table, wide
from spml_core.text import as_list
from spml_core.workspace.runs import Run


class WhichTable(TypedDict, total=False):
    study: str | None  # by its caption; by default, that of the newest run
    full_fraction: float


class ResultCalls(Calls):
    def results(
        self, name: str, *, study: str | None = None, newest_first: bool = False
    ) -> list[ResultTable]:
        """A table for each set of features and protocol, and each fully labelled share."""
        runs = of_study(store := self._store(name), study)
        return all_tables(store, runs[::-1] if newest_first else runs)

    def table(
        self, name: str, *, study: str | None = None, full_fraction: float = 0.0
    ) -> pd.DataFrame:
        """Mean test mAP, losses down and biases across. By default, of the newest run's study."""
        return wide(self._table(name, study, full_fraction).cells, "mean")

    def compare(
        self, name: str, first: str, second: str, **which: Unpack[WhichTable]
    ) -> Difference:
        """The gap between two cells, such as "an:size" and "an:uniform", with its interval."""
        table = self._table(name, **which)
        cells = [table.cell(*table.find(cell)) for cell in (first, second)]
        return comparison.compare(table.store, *cells)

    def classes(
        self,
        name: str,
        loss: str = "an",
        bias: str = "size",
        *,
        against: str | None = None,
        **which: Unpack[WhichTable],
    ) -> pd.DataFrame:
        """Each class's test AP, with the share of its labels kept and its size.

        It is set `against` another cell, such as "em:size"; by default, its row's uniform one.
        """
        table = self._table(name, **which)
        other = table.find(against) if against else (loss, BASELINE)
        return per_class.class_table(table.store, table.require(loss, bias), table.cell(*other))

    def find_run(
        self, name: str, loss: str, bias: str, seed: int | None = None, **which: Unpack[WhichTable]
    ) -> str:
        """The key of one of a cell's runs; by default, of its first seed."""
        by_seed = {
            str(run.spec.seed): run for run in self._table(name, **which).require(loss, bias)
        }
        return look_up("seed", next(iter(by_seed)) if seed is None else str(seed), by_seed).key

    def missed(self, name: str, run: str, class_name: str) -> pd.DataFrame:
        """The test images that hold a class but score below a run's threshold, the lowest first."""
        store = self._store(name)
        return per_class.missed_images(store, store.require(Run, run), class_name)

    def curves(
        self,
        name: str,
        cells: Sequence[str],
        *,
        class_name: str | None = None,
        seeds: Sequence[int] = (),
        **which: Unpack[WhichTable],
    ) -> Overlay:
        """The points of every curve of cells such as "an:size", for all classes or one."""
        table = self._table(name, **which)
        return overlay.of_cells(table, table.named(cells), class_name, as_list("seeds", seeds, int))

    def search_curves(self, name: str, run: str) -> Overlay:
        """The learning curves of every setting that one run tried."""
        store = self._store(name)
        return overlay.of_search(store, store.require(Run, run))

    def class_curves(self, name: str, run: str, classes: Sequence[str] = ()) -> Overlay:
        """One run's test curves: for all classes pooled, and for each of these."""
        store = self._store(name)
        return overlay.of_classes(store, store.require(Run, run), classes)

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
    ) -> TrainingPlan:
        """The models that see regions and read class names, on a table's biases, for `start`."""
        table, queue = self._table(name, **which), Queue(self._workspace, start_workers=False)
        return follow_up.plan_undoing(table, queue, names or {}, scheduler)

    def _table(
        self, name: str, study: str | None = None, full_fraction: float = 0.0
    ) -> ResultTable:
        return find_table(self._store(name), study, full_fraction)
