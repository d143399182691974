"""`Lab`'s calls that take results out to a paper: tables, figures and the commands behind them."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import plotly.graph_objects as go

from spml_core.api.results import ResultCalls, WhichTable
from spml_core.errors import look_up
from spml_core.jobs.queue import Queue
from spml_core.studies.results import export, figures
from spml_core.studies.results.export import FORMATS, comments
from spml_core.studies.results.table import ResultTable, split_names
from spml_core.text import as_list


class Arrangement(WhichTable, total=False):
    measure: str  # map, auroc, precision or recall
    rows: Sequence[str]  # those to show, in this order
    rename: Mapping[str, str]  # new names for rows


class ExportCalls(ResultCalls):
    def export_table(self, name: str, format: str = "latex", **how: Unpack[Arrangement]) -> str:
        """One table as latex, markdown, csv or table. LaTeX begins with the commands behind it."""
        return self.format_table(self._arranged(name, how), format)

    def format_table(self, table: ResultTable, format: str) -> str:
        """The same for a table from `results`."""
        text = look_up("format", format, FORMATS)(table)
        if format != "latex":
            return text
        return comments("To repeat it:", *self.table_commands(table, format)) + text

    def table_commands(self, table: ResultTable, format: str = "latex") -> list[str]:
        """Shell commands that train a table's runs, unless they are stored, and then print it."""
        look_up("format", format, FORMATS)
        return export.commands(table, format, Queue(self._workspace, start_workers=False))

    def arrange(
        self,
        tables: Sequence[ResultTable],
        measure: str = "map",
        rows: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> list[ResultTable]:
        """Tables from `results` with another measure, and their rows chosen, ordered or renamed."""
        known = dict.fromkeys(row for table in tables for row in table.rows())
        rows = split_names("rows", rows, known)
        for row in [*rows, *(rename or {})]:
            look_up("row", row, known)
        arranged = (table.showing(measure).arranged(rows, rename or {}) for table in tables)
        return [table for table in arranged if len(table.frame)]

    def figure(
        self,
        name: str,
        kind: str = "table",
        *,
        cells: Sequence[str] = (),
        class_name: str | None = None,
        seeds: Sequence[int] = (),
        **how: Unpack[Arrangement],
    ) -> go.Figure:
        """A Plotly figure on white, of one of the kinds in `for_paper.KINDS`.

        `cells` name their rows as the figure does: after `rename`.
        """
        table = self._arranged(name, how)
        return figures.draw(
            table, kind, table.named(cells), class_name, as_list("seeds", seeds, int)
        )

    def _arranged(self, name: str, how: Arrangement) -> ResultTable:
        for key in how:
            look_up("setting", key, Arrangement.__annotations__)
        table = self._table(name, how.get("study"), how.get("full_fraction", 0.0))
        return self.arrange(
            [table], how.get("measure", "map"), how.get("rows", ()), how.get("rename")
        )[0]
