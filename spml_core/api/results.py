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
        """Get the mean test mAP of each method under each bias.

        Runs share a table only if they have the same features, protocol and version of the dataset.
        Such a group of runs is called a study.

        Parameters
        ----------
        name
            The dataset.
        study
            The study's title, such as "builtin-128, fast" or "builtin-128, fast, version 1". The
            default is the study of the newest run, preferring the dataset's current version.
        full_fraction
            The share of fully labelled training images. Each share has its own table.

        Returns
        -------
        Means over seeds, with a row for each method and a column for each bias.

        Examples
        --------
        >>> lab.table("demo").loc["an", "size"]
        """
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
        """Estimate the difference in test mAP between two cells of a table.

        Parameters
        ----------
        name
            The dataset.
        first, second
            Cells, written as "LOSS:BIAS". The second is subtracted from the first.
        study, full_fraction
            These choose the table, as for `table`.

        Returns
        -------
        The `difference`, and the ends `low` and `high` of its 95% interval. The interval covers
        both the seeds and the sampling of test images.

        Examples
        --------
        >>> print(lab.compare("demo", "an:size", "an:uniform").verdict())
        """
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
        """Compare two cells of a table class by class.

        Parameters
        ----------
        name
            The dataset.
        loss, bias
            The row and the column of the first cell.
        against
            The other cell, such as "em:size". The default is the same row under `uniform`.
        study, full_fraction
            These choose the table, as for `table`.

        Returns
        -------
        A row for each class, the largest drop first: its test AP in both cells (`ap`, `other_ap`),
        the `change`, the share of its labels that was kept, and its median area.

        Examples
        --------
        >>> lab.classes("demo", "an", "size").head()
        """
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
        """Find the key of one run in a table.

        Parameters
        ----------
        name
            The dataset.
        loss, bias
            The row and the column of its cell.
        seed
            The default is the cell's lowest seed.
        study, full_fraction
            These choose the table, as for `table`.

        Returns
        -------
        The key, which `scores`, `weights` and other calls take as `run`.

        Examples
        --------
        >>> run = lab.find_run("demo", "an", "size", seed=1)
        """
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
        """Get the points of the learning, precision-recall, ROC and threshold curves.

        Parameters
        ----------
        name
            The dataset.
        cells
            The cells whose runs are wanted, each written as "LOSS:BIAS".
        class_name
            The class that the test curves are for. By default all classes are pooled.
        seeds
            The default is all seeds.
        study, full_fraction
            These choose the table, as for `table`.

        Returns
        -------
        An object whose `points` has the columns `kind`, `curve`, `seed`, `x` and `y`.

        Examples
        --------
        >>> lab.curves("demo", ["an:size", "an:uniform"]).points.query("kind == 'roc'")
        """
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
        """Format a table for a paper.

        Parameters
        ----------
        name
            The dataset.
        format
            `latex`, `markdown`, `csv` or `table`. LaTeX starts with the commands that reproduce the
            table, as comments.
        measure
            `map`, `auroc`, `precision` or `recall`.
        rows
            The rows to show, in this order. The default is all of them.
        rename
            New names for rows.
        study, full_fraction
            These choose the table, as for `table`.

        Returns
        -------
        The table as text.

        Examples
        --------
        >>> print(lab.export_table("demo", "markdown", rename={"an": "Assume negative"}))
        """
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
        """Draw one figure of a table, on a white background.

        Parameters
        ----------
        name
            The dataset.
        kind
            `table`, `seeds`, `gaps`, `biases` or `losses` for the whole table; `classes`, `kept` or
            `size` for the classes of a cell; `val-map`, `loss`, `precision-recall`, `roc`,
            `precision` or `recall` for curves.
        cells
            The cells to show in a figure of classes or curves. A renamed row goes by its new name.
        class_name, seeds
            As for `curves`.
        measure, rows, rename, study, full_fraction
            As for `export_table`.

        Returns
        -------
        A Plotly figure.

        Examples
        --------
        >>> lab.figure("demo", "roc", cells=["an:size", "an:uniform"]).write_html("roc.html")
        """
        table = find_table(self._store(name), study, full_fraction)
        (shown,) = arrange([table], measure, rows, rename)
        seeds = as_list("seeds", seeds, int)
        return figures.draw(shown, kind, shown.named(cells), class_name, seeds)

    def report(self, name: str) -> str:
        """Gather all tables of a dataset, with their charts and settings, on one page.

        Parameters
        ----------
        name
            The dataset.

        Returns
        -------
        An HTML page that needs no other file. It contains no photographs.

        Examples
        --------
        >>> Path("report.html").write_text(lab.report("demo"), encoding="utf-8")
        """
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
        """Plan to train the region models on the biases of a table.

        These models often recover much of the mAP that a bias costs the paper's linear model.

        Parameters
        ----------
        name
            The dataset.
        names
            Descriptions that `regions-names` reads in place of class names.
        scheduler
            The address of a Dask scheduler to send the work to.
        study, full_fraction
            These choose the table, as for `table`.

        Returns
        -------
        A plan to pass to `start`. Nothing is trained until then.

        Examples
        --------
        >>> plan = lab.plan_undoing("demo")
        >>> print(plan.describe())
        >>> job = lab.start(plan)
        """
        table = find_table(self._store(name), study, full_fraction)
        return follow_up.plan_follow_up(table, names or {}, scheduler)
