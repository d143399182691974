"""The HTML report, with all of a dataset's tables, charts and settings."""

import platform
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from spml_core.pipeline.datasets import adding
from spml_core.pipeline.datasets.figures import class_counts
from spml_core.pipeline.datasets.summary import summarise
from spml_core.pipeline.runs.explanations import trust_summary
from spml_core.pipeline.runs.records import BASELINE, find_study, study_version
from spml_core.studies.results import figures, per_class, published
from spml_core.studies.results.commentary import glossary, observe
from spml_core.studies.results.export import cell_texts, table_commands
from spml_core.studies.results.figures import worst_cell
from spml_core.studies.results.table import ResultTable, stored_tables
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

_PACKAGES = ("spml-bias-lab", "torch", "transformers", "numpy", "scikit-learn")
_RUN_COLUMNS = [
    *("row", "column", "seed", "lr", "batch_size", "parameters", "k", "epoch"),
    *("val_map", "test_map", "precision", "recall", "auroc", "at_edge", "bias_note"),
]


def render(store: Store) -> str:
    """Return the report as one page. It has no photographs, since most may not be passed on."""
    find_study(study_version(store))  # raises if there are no runs
    environment = Environment(
        loader=PackageLoader("spml_core.studies.results", "."), autoescape=True
    )
    environment.filters |= {"chart": _chart, "table": _table}
    tables = sorted(stored_tables(store), key=lambda t: (not t.store.is_current, t.full_fraction))
    return environment.get_template("report.html").render(
        summary=summarise(store),
        classes=class_counts(adding.class_counts(store.dataset)),
        scarcity=per_class.scarcity_warning(store),
        sections=[_section(table) for table in tables],
        glossary=glossary(store.all(Run, any_version=True)),
        published=published.is_coco(store) and figures.heatmap(published.published_cells()),
        paper=published.PAPER,
        notes=published.NOTES,
        versions={"Python": platform.python_version()} | _versions(),
        date=datetime.now(UTC).date(),
        plotly=Markup(get_plotlyjs()),
    )


def _section(table: ResultTable) -> dict[str, Any]:
    found, worst = observe(table.cells), None
    charts = [figures.heatmap(table.cells), figures.seed_points(table)]
    if found:
        bars = [found.by_bias, found.by_loss][: 1 + (len(found.by_loss) > 1)]
        charts += [figures.changes(table, changes) for changes in bars]
        row, column = worst_cell(table)
        cells = table.cell(row, column), table.cell(row, BASELINE)
        classes = per_class.class_table(table.store, *cells)
        worst = (row, column, figures.class_bars(classes, f"{row} on {BASELINE}"))
    runs = table.frame[_RUN_COLUMNS].rename(columns={"row": "loss", "column": "bias"})
    # The top of the report describes the current version, with its own scarce classes.
    earlier = [table.version_note, per_class.scarcity_warning(table.store)] * (
        not table.store.is_current
    )
    names = trust_summary(table.store, table.shown_runs())
    return {
        "table": table,
        "commands": table_commands(table),
        "grid": cell_texts(table),
        "sentences": found.sentences if found else {},
        "notes": [found.omissions if found else "", " ".join(names), table.model_note, *earlier],
        "charts": charts,
        "worst": worst,
        "settings": published.departures(table),
        "runs": runs.astype({"batch_size": float, "epoch": float}),
    }


def _chart(figure: go.Figure) -> Markup:
    figure.update_layout(template="plotly_white")
    figure.update_xaxes(labelalias=None)  # names in full, since it may be printed
    figure.update_yaxes(labelalias=None)
    config = {"displayModeBar": False}
    return Markup(figure.to_html(full_html=False, include_plotlyjs=False, config=config))


def _table(frame: pd.DataFrame) -> Markup:
    with pd.option_context("display.max_colwidth", None):
        return Markup(frame.to_html(index=False, border=0, na_rep="", float_format="{:.4g}".format))


def _versions() -> dict[str, str]:
    installed = {package.name: package.version for package in metadata.distributions()}
    return {name: installed.get(name, "not installed") for name in _PACKAGES}
