"""Gathers a dataset's tables, charts, settings and versions for the template."""

import platform
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from jinja2 import Environment, PackageLoader
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from spml_core.report.glossary import glossary
from spml_core.studies.datasets import catalogue, figures
from spml_core.studies.datasets.summary import summarise
from spml_core.studies.runs import figures as plots
from spml_core.studies.runs import per_class, published, results
from spml_core.studies.runs.observations import BASELINE, observe
from spml_core.studies.runs.table_formats import grid
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

_PACKAGES = ("spml-bias-lab", "torch", "transformers", "numpy", "scikit-learn")
_RUN_COLUMNS = [
    *("row", "column", "seed", "lr", "batch_size", "parameters", "k", "epoch"),
    *("val_map", "test_map", "precision", "recall", "auroc", "at_edge", "bias_note"),
]


def render(store: Store) -> str:
    """No photograph goes into it, since most may not be passed on."""
    results.find_study(store)  # says so if there are no runs
    environment = Environment(loader=PackageLoader("spml_core.report", "."), autoescape=True)
    environment.filters |= {"chart": _chart, "table": _table}
    tables = sorted(results.all_tables(store, store.all(Run)), key=lambda t: t.full_fraction)
    return environment.get_template("report.html").render(
        summary=summarise(store),
        classes=figures.class_counts(catalogue.class_counts(store.dataset)),
        scarcity=per_class.scarcity_warning(store),
        sections=[_section(table) for table in tables],
        glossary=glossary(store.all(Run)),
        published=plots.heatmap(published.published_cells()),
        paper=published.PAPER,
        notes=published.NOTES,
        versions={"Python": platform.python_version()} | _versions(),
        date=datetime.now(UTC).date(),
        plotly=Markup(get_plotlyjs()),
    )


def _section(table: results.Table) -> dict[str, Any]:
    found, charts = observe(table.cells), [plots.heatmap(table.cells)]
    charts.append(plots.seed_points(table.frame))
    worst = None
    if found:
        charts += [plots.changes(found.by_bias, "Bias"), plots.changes(found.by_loss, "Loss")]
        row, column = str(found.by_loss.idxmin()), str(found.by_bias.idxmin())
        cells = table.cell(row, column), table.cell(row, BASELINE)
        worst = (row, column, plots.class_bars(per_class.class_table(table.store, *cells)))
    return {
        "table": table,
        "grid": grid(table.cells),
        "sentences": found.sentences if found else {},
        "charts": charts,
        "worst": worst,
        "settings": published.departures(table.store, list(table.runs.values())),
        "runs": table.frame[_RUN_COLUMNS].rename(columns={"row": "loss", "column": "bias"}),
    }


def _chart(figure: go.Figure) -> Markup:
    figure.update_layout(template="plotly_white")
    figure.update_xaxes(labelalias=None)  # names in full, since it may be printed
    config = {"displayModeBar": False}
    return Markup(figure.to_html(full_html=False, include_plotlyjs=False, config=config))


def _table(frame: pd.DataFrame) -> Markup:
    with pd.option_context("display.max_colwidth", None):
        return Markup(frame.to_html(index=False, border=0, na_rep="", float_format="{:.4g}".format))


def _versions() -> dict[str, str]:
    installed = {package.name: package.version for package in metadata.distributions()}
    return {name: installed.get(name, "not installed") for name in _PACKAGES}
