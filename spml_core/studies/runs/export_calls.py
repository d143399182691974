"""`Lab`'s calls that take results out to a paper: tables, figures and the commands behind them."""

from collections.abc import Mapping, Sequence
from typing import Unpack

import plotly.graph_objects as go

from spml_core.errors import look_up
from spml_core.jobs.queue import Queue
from spml_core.studies.runs import overlay, paper_figures, repeating
from spml_core.studies.runs.calls import RunCalls, WhichTable
from spml_core.studies.runs.overlay import Overlay
from spml_core.studies.runs.results import Table
from spml_core.studies.runs.table_formats import FORMATS, comments
from spml_core.text import as_list
from spml_core.workspace.runs import Run


class Arrangement(WhichTable, total=False):
    measure: str  # map, auroc, precision or recall
    rows: Sequence[str]  # those to show, in this order
    rename: Mapping[str, str]  # new names for rows


class ExportCalls(RunCalls):
    def export_table(self, name: str, format: str = "latex", **how: Unpack[Arrangement]) -> str:
        """One table as latex, markdown, csv or table. LaTeX begins with the commands behind it."""
        return self.format_table(self._arranged(name, how), format)

    def format_table(self, table: Table, format: str) -> str:
        """The same for a table from `results`."""
        text = look_up("format", format, FORMATS)(table)
        if format != "latex":
            return text
        return comments("To repeat it:", *self.table_commands(table, format)) + text

    def table_commands(self, table: Table, format: str = "latex") -> list[str]:
        """Shell commands that train a table's runs, unless they are stored, and then print it."""
        look_up("format", format, FORMATS)
        return repeating.commands(table, format, Queue(self._workspace, start_workers=False))

    def arrange(
        self,
        tables: Sequence[Table],
        measure: str = "map",
        rows: Sequence[str] = (),
        rename: Mapping[str, str] | None = None,
    ) -> list[Table]:
        """Tables from `results` with another measure, and their rows chosen, ordered or renamed."""
        known = dict.fromkeys(row for table in tables for row in table.rows())
        rows = _names("rows", rows, known)
        for row in [*rows, *(rename or {})]:
            look_up("row", row, known)
        arranged = (table.showing(measure).arranged(rows, rename or {}) for table in tables)
        return [table for table in arranged if len(table.frame)]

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
        chosen = _cells(table, cells)
        return overlay.of_cells(table, chosen, class_name, as_list("seeds", seeds, int))

    def search_curves(self, name: str, run: str) -> Overlay:
        """The learning curves of every setting that one run tried."""
        store = self._store(name)
        return overlay.of_search(store, store.require(Run, run))

    def class_curves(self, name: str, run: str, classes: Sequence[str] = ()) -> Overlay:
        """One run's test curves: for all classes pooled, and for each of these."""
        store = self._store(name)
        return overlay.of_classes(store, store.require(Run, run), classes)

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
        """A Plotly figure on white, of one of the kinds in `paper_figures.KINDS`.

        `cells` name their rows as the figure does: after `rename`.
        """
        table = self._arranged(name, how)
        chosen, seeds = _cells(table, cells), as_list("seeds", seeds, int)
        return paper_figures.draw(table, kind, chosen, class_name, seeds)

    def _arranged(self, name: str, how: Arrangement) -> Table:
        for key in how:
            look_up("setting", key, Arrangement.__annotations__)
        table = self._table(name, how.get("study"), how.get("full_fraction", 0.0))
        return self.arrange(
            [table], how.get("measure", "map"), how.get("rows", ()), how.get("rename")
        )[0]


def _cells(table: Table, cells: Sequence[str]) -> list[str]:
    return _names("cells", cells, dict.fromkeys(":".join(place) for place in table.places()))


def _names(what: str, given: Sequence[str], known: Mapping[str, None]) -> list[str]:
    """Commas part names, except in a name that has them."""
    texts = [given] if isinstance(given, str) else given
    return [n for text in texts for n in ([text] if text in known else as_list(what, text, str))]
