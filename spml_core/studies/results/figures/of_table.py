"""The results table as pictures."""

import pandas as pd
import plotly.graph_objects as go

from spml_core.pipeline.runs.records import row_hue
from spml_core.studies.results.comparison import under_each_bias
from spml_core.studies.results.table import MAP, Measure, ResultTable, wide
from spml_core.style import GREY, colour, finish
from spml_core.text import escape_plotly

WORSE, BETTER = "#F08A3C", "#56B4E9"  # than what a figure is set against


def heatmap(cells: pd.DataFrame, measure: Measure = MAP) -> go.Figure:
    """Each cell's mean, coloured by its change against uniform if it has one."""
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
    """Mean change against uniform, for each of a table's columns or each of its rows."""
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
    """One row minus another under each bias, with its interval."""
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
    """A point for each run, on a line for each row and column."""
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
    """The colour of each column and each row."""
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
