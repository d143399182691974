"""Plotly figures of a results table and of its classes. `draw` makes any of them for a paper."""

from collections.abc import Sequence
from textwrap import wrap

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.errors import UserError, look_up
from spml_core.pipeline.runs.records import BASELINE, Place, row_hue
from spml_core.studies.results import curves, per_class
from spml_core.studies.results.commentary import observe
from spml_core.studies.results.comparison import under_each_bias
from spml_core.studies.results.per_class import FEW_POSITIVES
from spml_core.studies.results.table import MAP, Measure, ResultTable, wide
from spml_core.style import GREY, colour, finish, shortened
from spml_core.text import escape_plotly

WORSE, BETTER = "#F08A3C", "#56B4E9"  # than what a figure is set against


def heatmap(cells: pd.DataFrame, measure: Measure = MAP) -> go.Figure:
    """Draw each cell's mean, coloured by its difference from `uniform`."""
    texts = [_text(cell, measure) for _, cell in cells.iterrows()]
    cells = cells.assign(tint=cells["change"].fillna(0), text=texts)
    z, text = wide(cells, "tint"), wide(cells, "text")
    figure = go.Figure(
        go.Heatmap(
            z=z.to_numpy(float),
            x=escaped(z.columns),
            y=escaped(z.index),
            text=text.fillna("").to_numpy(),
            texttemplate="%{text}",
            textfont={"color": "#111", "size": 13 if z.shape[1] < 7 else 11},
            hovertemplate="%{y} on %{x}<br>%{text}<extra></extra>",
            hoverongaps=False,
            colorscale=[[0, WORSE], [0.5, "#F1F1EF"], [1, BETTER]],
            zmin=-measure.reach,
            zmax=measure.reach,
            showscale=False,
            xgap=3,
            ygap=3,
        )
    )
    figure.update_xaxes(side="top", type="category", showgrid=False, fixedrange=True)
    figure.update_yaxes(autorange="reversed", type="category", showgrid=False, fixedrange=True)
    changed = " (change against uniform)" * bool(cells["change"].notna().any())
    return finish(figure, x=f"Test {measure.title}{changed}", height=70 + 50 * max(len(z), 2))


def changes(table: ResultTable, by_name: pd.Series) -> go.Figure:
    """Draw a bar for the mean difference from `uniform` of each bias, or of each method."""
    figure = go.Figure(
        go.Bar(
            x=by_name.to_numpy(),
            y=escaped(by_name.index),
            orientation="h",
            marker_color=by_name.index.astype(str).map(_hues(table)),
            hovertemplate="%{y}: %{x:+.2f} mAP<extra></extra>",
        )
    )
    figure.update_yaxes(autorange="reversed", type="category")
    finish(figure, x="Change against uniform (mAP)", height=110 + 26 * len(by_name))
    return figure.update_layout(margin_t=5, xaxis_title_standoff=6)


def gaps(table: ResultTable, row: str, other: str) -> go.Figure:
    """Draw the difference between two rows under each bias, with its 95% interval."""
    found, hues = under_each_bias(table, row, other), _hues(table)
    figure = go.Figure()
    for column, gap in found.items():
        figure.add_scatter(
            x=[gap.difference],
            y=[escape_plotly(column)],
            error_x={"array": [gap.high - gap.difference], "color": hues[column]},
            marker={"color": hues[column], "size": 11},
            hovertemplate=f"%{{x:+.2f}} mAP, {gap.low:+.2f} to {gap.high:+.2f}<extra></extra>",
        )
    figure.add_vline(0, line={"color": GREY, "width": 1.5})
    figure.update_yaxes(autorange="reversed", type="category")
    title = escape_plotly(f"{row} minus {other}") + "<br>Test mAP, with its 95% interval"
    finish(figure, x=title, height=110 + 34 * len(found))
    return figure.update_layout(showlegend=False, margin_t=5, xaxis_showgrid=True)


def seed_points(table: ResultTable) -> go.Figure:
    """Draw a point for each run, on a separate line for each row and column."""
    figure, runs, measure = go.Figure(), table.frame, table.measure
    rows, columns = table.rows(), table.columns()
    for place, column in enumerate(columns):
        points = runs[runs["column"] == column]
        offset = 0.7 * ((place + 0.5) / len(columns) - 0.5)
        figure.add_scatter(
            x=points[measure.column],
            y=[rows.index(row) + offset for row in points["row"]],
            customdata=list(zip(escaped(points["row"]), points["seed"], strict=True)),
            name=escape_plotly(column),
            mode="markers",
            marker={"color": colour(points["bias"].iloc[0]), "size": 9, "opacity": 0.8},
            hovertemplate="%{customdata[0]}, seed %{customdata[1]}: %{x:.3~f}",
        )
    for border in range(1, len(rows)):
        figure.add_hline(border - 0.5, line={"color": GREY, "width": 0.5})
    ticks = {"tickvals": list(range(len(rows))), "ticktext": escaped(pd.Index(rows))}
    figure.update_yaxes(range=[len(rows) - 0.5, -0.5], showgrid=False, zeroline=False, **ticks)
    height = 130 + len(rows) * max(40, 12 * len(columns))
    finish(figure, x=f"Test {measure.title} (a point for each seed)", height=height)
    return figure.update_layout(showlegend=True, xaxis_showgrid=True)


def _hues(table: ResultTable) -> dict[str, str]:
    """Return the colour of each column and of each row."""
    names = dict(table.cells[["column", "bias"]].to_numpy())
    names |= {row: row_hue(method) for row, method in table.methods().items()}
    return {place: colour(name) for place, name in names.items()}


def _text(cell: pd.Series, measure: Measure) -> str:
    small = [f"± {measure.text(cell['deviation'])}"] * pd.notna(cell["deviation"])
    small += [f"({measure.text(cell['change'], '+')})"] * pd.notna(cell["change"])
    mean = measure.text(cell["mean"])
    return f"<b>{mean}</b><br><span style='font-size:11px'>{' '.join(small)} </span>"


def escaped(names: "pd.Index | pd.Series") -> list[str]:
    return [escape_plotly(str(name)) for name in names]


MOST_POINTS = 300  # classes in a scatter
CAUSES = {
    "kept_share": "Training labels that survive (%)",
    "median_area": "Median object size (% of the image)",
}


def class_bars(classes: pd.DataFrame, against: str, most: int = 25) -> go.Figure:
    """Draw the classes whose AP changes most. With only one cell, those with the lowest AP."""
    value = "change" if classes["change"].notna().any() else "ap"
    scored = classes.dropna(subset=value)
    size = scored[value].abs() if value == "change" else -scored[value]
    shown = scored[size.rank(method="first", ascending=False) <= most]
    figure = go.Figure(
        go.Bar(
            x=shown[value],
            y=escaped(shown["class"]),
            orientation="h",
            marker_color=np.where(shown[value] < 0, WORSE, BETTER),
            **_class_hover(shown),
        )
    )
    ticks = {escape_plotly(name): escape_plotly(shortened(name, 28)) for name in shown["class"]}
    figure.update_yaxes(autorange="reversed", type="category", labelalias=ticks, dtick=1)
    which = "that change most" if value == "change" else "lowest"
    y = f"The {most} {which}, of {len(scored):,} classes" if len(scored) > most else ""
    x = _change(against) if value == "change" else "Test AP"
    return finish(figure, x=x, y=y, height=110 + 20 * len(shown))


def class_scatter(classes: pd.DataFrame, cause: str, against: str, lit: str = "") -> go.Figure:
    """Plot each class's change in AP against one of CAUSES, and highlight the class `lit`.

    Classes with few test positives are grey.
    """
    shown = classes.dropna(subset=["change", cause]).nlargest(MOST_POINTS, "test_positives")
    is_lit = shown["class"] == lit
    named = is_lit if is_lit.any() else shown["change"].abs().rank(ascending=False) <= 3
    tints = np.where(shown["change"] < 0, WORSE, BETTER)
    figure = go.Figure(
        go.Scatter(
            x=100 * shown[cause],
            y=shown["change"],
            mode="markers+text",
            text=np.where(named, escaped(shown["class"].map(shortened)), ""),
            textposition="top center",
            cliponaxis=False,
            marker={
                "size": np.where(is_lit, 18, 10),
                "opacity": 0.85,
                "color": np.where(shown["test_positives"] < FEW_POSITIVES, GREY, tints),
            },
            **_class_hover(shown),
        )
    )
    if cause == "median_area":
        figure.update_xaxes(type="log", tickvals=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100])
    return finish(figure, x=CAUSES[cause], y=_change(against), height=320)


def _change(against: str) -> str:
    return f"AP against {escape_plotly(against)}"


def _class_hover(shown: pd.DataFrame) -> dict[str, object]:
    """Return hover settings. A point's `customdata` is the index of its class, for clicks."""
    return {
        "customdata": [[index] for index in shown.index],
        "hovertext": [
            f"<b>{escape_plotly(name)}</b><br>AP {ap:.1f}"
            + f" ({change:+z.1f})" * pd.notna(change)
            + f"<br>Test positives: {positives:,}"
            for name, ap, change, positives in shown[
                ["class", "ap", "change", "test_positives"]
            ].to_numpy()
        ],
        "hovertemplate": "%{hovertext}<extra></extra>",
    }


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
    """Draw one of KINDS on a white background, with a caption. `Lab.figure` has the parameters.

    Without `cells`, curves are drawn for the first row, and classes for the cell with the largest
    drop.
    """
    look_up("figure", kind, KINDS)
    notes = ["Synthetic data." * table.store.dataset.synthetic, table.scoring_note]
    notes.append(table.origin_note)
    if kind in curves.AXES:
        found = curves.of_cells(table, cells or first_row(table), class_name, seeds)
        if kind not in found.kinds():
            raise UserError(f"These runs have no such curve. {' '.join(found.notes)}".strip())
        figure = curves.draw(found, kind)
        notes += [f"Class: {class_name}."] if class_name and kind not in curves.BY_EPOCH else []
        notes += found.notes
    elif kind in OF_CLASSES:
        figure, subject = _classes(table, OF_CLASSES[kind], cells)
        notes.append(subject)
    elif kind in ("biases", "losses"):
        if not (seen := observe(table.showing("map").cells)):
            raise UserError("That figure needs a row with runs under uniform and another bias.")
        figure = changes(table, seen.by_bias if kind == "biases" else seen.by_loss)
        notes.append(seen.omissions)
    elif kind == "gaps":
        figure = gaps(table, *_two_rows(table, cells))
    else:
        figure = seed_points(table) if kind == "seeds" else heatmap(table.cells, table.measure)
        notes.append(table.threshold_note)
    return _on_paper(figure, " ".join(filter(None, dict.fromkeys(notes))))


def as_page(figure: go.Figure, name: str) -> str:
    """Return a self-contained HTML page with the figure, and a button that saves it as SVG."""
    config = {"displayModeBar": True, "displaylogo": False, "modeBarButtons": [["toImage"]]}
    config["toImageButtonOptions"] = {"format": "svg", "filename": name}
    return str(figure.to_html(config=config, default_width="820px"))


def first_row(table: ResultTable) -> list[Place]:
    return [place for place in table.places() if place[0] == table.rows()[0]]


def worst_cell(table: ResultTable) -> Place:
    """Return the cell that falls furthest below `uniform`, or the first if none can be compared."""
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
        raise UserError(f"That figure needs a second cell, and {CAUSES[cause].lower()}.")
    against = " on ".join(second)
    figure = class_scatter(classes, cause, against) if cause else class_bars(classes, against)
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
