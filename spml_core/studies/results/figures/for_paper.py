"""Any figure of a table by its name, on white and with its caption, to leave the dashboard."""

from collections.abc import Sequence
from textwrap import wrap

import plotly.graph_objects as go

from spml_core.errors import UserError, look_up
from spml_core.pipeline.runs.records import BASELINE, Place
from spml_core.studies.results import overlay, per_class
from spml_core.studies.results.figures import of_classes, of_curves, of_table
from spml_core.studies.results.observations import observe
from spml_core.studies.results.table import ResultTable
from spml_core.text import escape_plotly

KINDS = {
    "table": "The table in colours",
    "seeds": "A point for each seed",
    "gaps": "One loss against another",
    "biases": "What each bias costs",
    "losses": "What each loss pays",
    "classes": "Classes in two cells",
    "kept": "Classes by the labels that survive",
    "size": "Classes by their size",
    "val-map": "Validation mAP by epoch",
    "loss": "Training loss by epoch",
    "precision-recall": "Precision against recall",
    "roc": "ROC",
    "precision": "Precision by threshold",
    "recall": "Recall by threshold",
}
OF_CLASSES = {"classes": None, "kept": "kept_share", "size": "median_area"}


def draw(
    table: ResultTable,
    kind: str,
    cells: Sequence[Place],
    class_name: str | None,
    seeds: Sequence[int],
) -> go.Figure:
    """Without `cells`, curves are those of the first row, and classes those of the worst cell."""
    look_up("figure", kind, KINDS)
    notes = ["Synthetic data." * table.store.dataset.synthetic, table.scoring_note]
    notes.append(table.origin_note)
    if kind in of_curves.AXES:
        found = overlay.of_cells(table, cells or first_row(table), class_name, seeds)
        if kind not in found.kinds():
            raise UserError(f"These runs have no such curve. {' '.join(found.notes)}".strip())
        figure = of_curves.draw(found, kind)
        notes += [f"Class: {class_name}."] if class_name and kind not in of_curves.BY_EPOCH else []
        notes += found.notes
    elif kind in OF_CLASSES:
        figure, subject = _classes(table, OF_CLASSES[kind], cells)
        notes.append(subject)
    elif kind in ("biases", "losses"):
        if not (seen := observe(table.showing("map").cells)):
            raise UserError("That figure needs a row with runs under uniform and another bias.")
        figure = of_table.changes(table, seen.by_bias if kind == "biases" else seen.by_loss)
        notes.append(seen.omissions)
    elif kind == "gaps":
        figure = of_table.gaps(table, *_two_rows(table, cells))
    else:
        figure = (
            of_table.seed_points(table)
            if kind == "seeds"
            else of_table.heatmap(table.cells, table.measure)
        )
        notes.append(table.threshold_note)
    return _on_paper(figure, " ".join(filter(None, dict.fromkeys(notes))))


def as_page(figure: go.Figure, name: str) -> str:
    """A page that needs nothing else, with one button, which saves the figure as SVG."""
    config = {"displayModeBar": True, "displaylogo": False, "modeBarButtons": [["toImage"]]}
    config["toImageButtonOptions"] = {"format": "svg", "filename": name}
    return str(figure.to_html(config=config, default_width="820px"))


def first_row(table: ResultTable) -> list[Place]:
    return [place for place in table.places() if place[0] == table.rows()[0]]


def worst_cell(table: ResultTable) -> Place:
    """The one that loses most against uniform; the first, if none can be set against it."""
    cells = table.showing("map").cells
    return table.places()[int(cells["change"].argmin()) if cells["change"].notna().any() else 0]


def _two_rows(table: ResultTable, cells: Sequence[Place]) -> list[str]:
    rows = list(dict.fromkeys(row for row, _ in cells or table.challenge() or table.places()))[:2]
    if len(rows) < 2 or set(table.columns(rows[0])).isdisjoint(table.columns(rows[1])):
        raise UserError("That figure needs cells of two different losses, under one bias.")
    return rows


def _classes(
    table: ResultTable, cause: str | None, cells: Sequence[Place]
) -> tuple[go.Figure, str]:
    if len(cells) > 2:
        raise UserError("A figure of classes takes one cell, or two to set against each other.")
    first = cells[0] if cells else worst_cell(table)
    second = cells[1] if len(cells) > 1 else (first[0], BASELINE)
    other = table.cell(*second) if second != first else []
    classes = per_class.class_table(table.store, table.cell(*first), other)
    if cause and classes[["change", cause]].dropna().empty:
        raise UserError(f"That figure needs a second cell, and {of_classes.CAUSES[cause].lower()}.")
    against = " on ".join(second)
    figure = (
        of_classes.class_scatter(classes, cause, against)
        if cause
        else of_classes.class_bars(classes, against)
    )
    return figure, f"{' on '.join(first)}."


def _on_paper(figure: go.Figure, note: str) -> go.Figure:
    figure.update_layout(template="plotly_white", paper_bgcolor="white", plot_bgcolor="white")
    figure.update_layout(font_color="#222")
    if lines := wrap(note, 100):
        room = 16 * len(lines) + 8
        title = {"text": "<br>".join(map(escape_plotly, lines)), "font_size": 12, "x": 0.01}
        figure.update_layout(
            title=title | {"yref": "container", "y": 1, "yanchor": "top", "pad": {"t": 14}},
            margin_t=max(figure.layout.margin.t, 50 * (figure.layout.xaxis.side == "top")) + room,
            height=figure.layout.height + room,
        )
    return figure
