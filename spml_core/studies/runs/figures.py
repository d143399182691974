"""The results table as pictures."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.runs.measures import MAP, Measure
from spml_core.studies.runs.naming import row_hue
from spml_core.studies.runs.per_class import FEW_POSITIVES
from spml_core.studies.runs.results import Table, wide
from spml_core.studies.style import GREY, colour, finish, shortened
from spml_core.text import escape_plotly

MOST_POINTS = 300  # classes in a scatter
WORSE, BETTER = "#F08A3C", "#56B4E9"  # than what a figure is set against
CAUSES = {
    "kept_share": "Training labels that survive (%)",
    "median_area": "Median object size (% of the image)",
}


def heatmap(cells: pd.DataFrame, measure: Measure = MAP) -> go.Figure:
    """Each cell's mean, coloured by its change against uniform if it has one."""
    texts = [_text(cell, measure) for _, cell in cells.iterrows()]
    cells = cells.assign(tint=cells["change"].fillna(0), text=texts)
    z, text = wide(cells, "tint"), wide(cells, "text")
    figure = go.Figure(
        go.Heatmap(
            z=z.to_numpy(float),
            x=_names(z.columns),
            y=_names(z.index),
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


def changes(table: Table, by_name: pd.Series) -> go.Figure:
    """Mean change against uniform, for each of a table's columns or each of its rows."""
    hues = dict(zip(table.cells["column"], table.cells["bias"], strict=True)) | row_hues(table)
    figure = go.Figure(
        go.Bar(
            x=by_name.to_numpy(),
            y=_names(by_name.index),
            orientation="h",
            marker_color=[colour(hues[name]) for name in by_name.index],
            hovertemplate="%{y}: %{x:+.2f} mAP<extra></extra>",
        )
    )
    figure.update_yaxes(autorange="reversed", type="category")
    finish(figure, x="Change against uniform (mAP)", height=110 + 26 * len(by_name))
    return figure.update_layout(margin_t=5, xaxis_title_standoff=6)


def row_hues(table: Table) -> dict[str, str]:
    first = table.frame.drop_duplicates("row")
    methods = (table.runs[key].spec.method for key in first["key"])
    return dict(zip(first["row"], map(row_hue, methods), strict=True))


def seed_points(table: Table) -> go.Figure:
    """A point for each run, on a line for each row and column."""
    figure, runs, measure = go.Figure(), table.frame, table.measure
    rows, columns = table.rows(), table.columns()
    for place, column in enumerate(columns):
        points = runs[runs["column"] == column]
        offset = 0.7 * ((place + 0.5) / len(columns) - 0.5)
        figure.add_scatter(
            x=points[measure.column],
            y=[rows.index(row) + offset for row in points["row"]],
            customdata=list(zip(_names(points["row"]), points["seed"], strict=True)),
            name=escape_plotly(column),
            mode="markers",
            marker={"color": colour(points["bias"].iloc[0]), "size": 9, "opacity": 0.8},
            hovertemplate="%{customdata[0]}, seed %{customdata[1]}: %{x:.3~f}",
        )
    for border in range(1, len(rows)):
        figure.add_hline(border - 0.5, line={"color": GREY, "width": 0.5})
    ticks = {"tickvals": list(range(len(rows))), "ticktext": _names(pd.Index(rows))}
    figure.update_yaxes(range=[len(rows) - 0.5, -0.5], showgrid=False, zeroline=False, **ticks)
    height = 130 + len(rows) * max(40, 12 * len(columns))
    finish(figure, x=f"Test {measure.title} (a point for each seed)", height=height)
    return figure.update_layout(showlegend=True, xaxis_showgrid=True)


def class_bars(classes: pd.DataFrame, against: str, most: int = 25) -> go.Figure:
    """From `per_class.class_table`: the classes that change most, or else have the lowest AP."""
    value = "change" if classes["change"].notna().any() else "ap"
    scored = classes.dropna(subset=value)
    size = scored[value].abs() if value == "change" else -scored[value]
    shown = scored[size.rank(method="first", ascending=False) <= most]
    figure = go.Figure(
        go.Bar(
            x=shown[value],
            y=_names(shown["class"]),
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
    """AP change against one of CAUSES. Classes with few test positives are grey."""
    shown = classes.dropna(subset=["change", cause]).nlargest(MOST_POINTS, "test_positives")
    is_lit = shown["class"] == lit
    named = is_lit if is_lit.any() else shown["change"].abs().rank(ascending=False) <= 3
    tints = np.where(shown["change"] < 0, WORSE, BETTER)
    figure = go.Figure(
        go.Scatter(
            x=100 * shown[cause],
            y=shown["change"],
            mode="markers+text",
            text=np.where(named, _names(shown["class"].map(shortened)), ""),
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
    """A clicked point's customdata is its class's index in the table."""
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


def _text(cell: pd.Series, measure: Measure) -> str:
    small = [f"± {measure.text(cell['deviation'])}"] * pd.notna(cell["deviation"])
    small += [f"({measure.text(cell['change'], '+')})"] * pd.notna(cell["change"])
    mean = measure.text(cell["mean"])
    return f"<b>{mean}</b><br><span style='font-size:11px'>{' '.join(small)} </span>"


def _names(names: "pd.Index | pd.Series") -> list[str]:
    return [escape_plotly(str(name)) for name in names]
