"""Any figure of a table by its name, on white and with its caption, to leave the dashboard."""

from collections.abc import Sequence
from textwrap import wrap

import plotly.graph_objects as go

from spml_core.errors import UserError, look_up
from spml_core.studies.runs import curves, figures, overlay, per_class
from spml_core.studies.runs.observations import observe
from spml_core.studies.runs.results import BASELINE, Table
from spml_core.text import escape_plotly

KINDS = {
    "table": "The table in colours",
    "seeds": "A point for each seed",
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
    table: Table, kind: str, cells: Sequence[str], class_name: str | None, seeds: Sequence[int]
) -> go.Figure:
    """Without `cells`, curves are those of the first row, and classes those of the worst cell."""
    look_up("figure", kind, KINDS)
    notes = ["Synthetic data." * table.store.dataset.synthetic, table.scoring_note]
    notes.append(table.origin_note)
    if kind in curves.AXES:
        found = overlay.of_cells(table, cells or first_row(table), class_name, seeds)
        if kind not in found.kinds():
            raise UserError(f"These runs have no such curve. {' '.join(found.notes)}".strip())
        figure = curves.draw(found, kind)
        notes += [f"Class: {class_name}."] if class_name and kind not in curves.BY_EPOCH else []
        notes += found.notes
    elif kind in OF_CLASSES:
        figure, subject = _of_classes(table, OF_CLASSES[kind], cells)
        notes.append(subject)
    elif kind in ("biases", "losses"):
        if not (seen := observe(table.showing("map").cells)):
            raise UserError("That figure needs a row with runs under uniform and another bias.")
        figure = figures.changes(table, seen.by_bias if kind == "biases" else seen.by_loss)
        notes.append(seen.omissions)
    else:
        figure = figures.seed_points(table) if kind == "seeds" else _heatmap(table)
        notes.append(table.threshold_note)
    return _on_paper(figure, " ".join(filter(None, dict.fromkeys(notes))))


def as_page(figure: go.Figure, name: str) -> str:
    """A page that needs nothing else, with one button, which saves the figure as SVG."""
    config = {"displayModeBar": True, "displaylogo": False, "modeBarButtons": [["toImage"]]}
    config["toImageButtonOptions"] = {"format": "svg", "filename": name}
    return str(figure.to_html(config=config, default_width="820px"))


def first_row(table: Table) -> list[str]:
    row = table.rows()[0]
    return [f"{row}:{column}" for column in table.columns(row)]


def worst_cell(table: Table) -> tuple[str, str]:
    """The one that loses most against uniform; the first, if none can be set against it."""
    cells = table.showing("map").cells
    return table.places()[int(cells["change"].argmin()) if cells["change"].notna().any() else 0]


def _heatmap(table: Table) -> go.Figure:
    return figures.heatmap(table.cells, table.measure)


def _of_classes(table: Table, cause: str | None, cells: Sequence[str]) -> tuple[go.Figure, str]:
    if len(cells) > 2:
        raise UserError("A figure of classes takes one cell, or two to set against each other.")
    first = table.find(cells[0]) if cells else worst_cell(table)
    second = table.find(cells[1]) if len(cells) > 1 else (first[0], BASELINE)
    other = table.cell(*second) if second != first else []
    classes = per_class.class_table(table.store, table.cell(*first), other)
    if cause and classes[["change", cause]].dropna().empty:
        raise UserError(f"That figure needs a second cell, and {figures.CAUSES[cause].lower()}.")
    against = " on ".join(second)
    figure = (
        figures.class_scatter(classes, cause, against)
        if cause
        else figures.class_bars(classes, against)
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
