"""`Lab`'s calls that read the tables of results, and export them."""

from collections.abc import Mapping, Sequence

import pandas as pd
import plotly.graph_objects as go

from spml_core.api.base import Calls
from spml_core.pipeline.runs.planning import TrainingPlan
from spml_core.studies.results import comparison, export, figures, follow_up, per_class
from spml_core.studies.results.comparison import Difference
from spml_core.studies.results.curves import Overlay, of_cells
from spml_core.studies.results.table import arrange, find_table, wide
from spml_core.text import as_list


class ResultCalls(Calls):
    def table(
        self, name: str, *, study: str | None = None, full_fraction: float = 0.0
    ) -> pd.DataFrame:
        return wide(find_table(self._store(name), study, full_fraction).cells, "mean")

    def compare(
        self,
        name: str,
        first: str,
        second: str,
        *,
        study: str | None = None,
        full_fraction: float = 0.0,
    ) -> Difference:
        table = find_table(self._store(name), study, full_fraction)
        cells = [table.cell(*table.find(cell)) for cell in (first, second)]
        return comparison.compare(table.store, *cells)

    def classes(
        self,
        name: str,
        loss: str = "an",
        bias: str = "size",
        *,
        against: str | None = None,
        study: str | None = None,
        full_fraction: float = 0.0,
    ) -> pd.DataFrame:
        table = find_table(self._store(name), study, full_fraction)
        other = table.find(against) if against else None
        return per_class.compare_classes(table, (loss, bias), other)

    def find_run(
        self,
        name: str,
        loss: str,
        bias: str,
        seed: int | None = None,
        *,
        study: str | None = None,
        full_fraction: float = 0.0,
    ) -> str:
        return find_table(self._store(name), study, full_fraction).run(loss, bias, seed).key

    def curves(
        self,
        name: str,
        cells: Sequence[str],
        *,
        class_name: str | None = None,
        seeds: Sequence[int] = (),
        study: str | None = None,
        full_fraction: float = 0.0,
    ) -> Overlay:
        table = find_table(self._store(name), study, full_fraction)
        return of_cells(table, table.named(cells), class_name, as_list("seeds", seeds, int))

    def export_table(
        self,
        name: str,
        format: str = "latex",
        *,
        measure: str = "map",
        rows: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        study: str | None = None,
        full_fraction: float = 0.0,
    ) -> str:
        table = find_table(self._store(name), study, full_fraction)
        return export.format_table(arrange([table], measure, rows, rename)[0], format)

    def figure(
        self,
        name: str,
        kind: str = "table",
        *,
        cells: Sequence[str] = (),
        class_name: str | None = None,
        seeds: Sequence[int] = (),
        measure: str = "map",
        rows: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
        study: str | None = None,
        full_fraction: float = 0.0,
    ) -> go.Figure:
        table = find_table(self._store(name), study, full_fraction)
        (shown,) = arrange([table], measure, rows, rename)
        seeds = as_list("seeds", seeds, int)
        return figures.draw(shown, kind, shown.named(cells), class_name, seeds)

    def report(self, name: str) -> str:
        from spml_core.studies.results.report import render  # Jinja loads only when needed

        return render(self._store(name))

    def plan_undoing(
        self,
        name: str,
        *,
        names: Mapping[str, str] | None = None,
        scheduler: str | None = None,
        study: str | None = None,
        full_fraction: float = 0.0,
    ) -> TrainingPlan:
        table = find_table(self._store(name), study, full_fraction)
        return follow_up.plan_follow_up(table, names or {}, scheduler)
