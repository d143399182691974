"""One model's scores, looked at closely: histograms, ROC, precision-recall and reliability."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.plots.missing import GUIDE, Spec, upright
from spml_core.plots.style import BLUE, GREEN, GREY, ORANGE, PINK, SKY, VERMILION, finish

REPAIRS = {
    "none": ("No repair", VERMILION),
    "known-c": ("÷ known c", BLUE),
    "elkan-noto": ("÷ Elkan–Noto c", GREEN),
    "audit": ("÷ audited c", SKY),
    "prior-odds": ("Prior odds", PINK),
    "complete": ("No label missing", GREY),
}
UNIT = {"range": [-0.03, 1.03], "dtick": 0.5}
SMALL = 200


def score_histogram(bands: pd.DataFrame, threshold: float) -> go.Figure:
    bars = [
        go.Bar(x=bands.score, y=bands[name], name=name, marker_color=colour, opacity=0.7)
        for name, colour in (("negatives", BLUE), ("positives", ORANGE))
    ]
    layout = {
        "barmode": "overlay",
        "bargap": 0,
        "xaxis": UNIT,
        "yaxis": {"tickformat": ".0%"},
        "shapes": [upright(threshold)],
    }
    title = " and ".join(
        f'<span style="color:{bar.marker.color}">{bar.name}</span>' for bar in bars
    )
    figure = go.Figure(bars, layout | _titled(title))
    return finish(figure, x="Predicted risk", y="Share of class", height=SMALL)


def trade_off(
    points: pd.DataFrame, complete: pd.DataFrame, chosen: pd.Series, *, x: str, y: str, name: str
) -> go.Figure:
    """A ROC or precision-recall curve over that of complete labels. The dot is the threshold."""
    hover = "(%{x:.3f}, %{y:.3f}) at threshold %{customdata:.3f}"
    traces: list[Spec] = [
        {
            "x": table[x].to_numpy(),
            "y": table[y].to_numpy(),
            "customdata": table["threshold"].to_numpy(),
            "hovertemplate": hover,
            "mode": "lines",
            "name": title,
            "line": line,
        }
        for table, title, line in (
            (complete, "None missing", GUIDE),
            (points, name, {"color": BLUE}),
        )
    ]
    dot = {"x": [chosen[x]], "y": [chosen[y]], "name": "Threshold"}
    traces.append(dot | {"mode": "markers", "marker": {"color": VERMILION, "size": 10}})
    figure = go.Figure(traces, {"xaxis": UNIT, "yaxis": UNIT} | _titled(name))
    x_title, y_title = (column.replace("_", " ").capitalize() for column in (x, y))
    return finish(figure, x=x_title, y=y_title, height=SMALL)


def reliability_diagrams(diagrams: Mapping[str, Mapping[str, pd.DataFrame]]) -> go.Figure:
    """A panel for each mechanism, and in it a line for each repair. Small dots have few rows."""
    traces: list[Spec] = []
    layout: Spec = {"grid": {"rows": 1, "columns": len(diagrams), "xgap": 0.08}, "annotations": []}
    for place, (title, repairs) in enumerate(diagrams.items()):
        axis = f"x{place + 1 if place else ''}"
        layout[axis.replace("x", "xaxis")] = UNIT | {"title": "Predicted risk"}
        corner = {"xref": axis, "x": 0, "y": 1.08, "xanchor": "left", "showarrow": False}
        layout["annotations"].append(corner | {"text": f"<b>{title}</b>"})
        shared = {"xaxis": axis, "showlegend": not place}
        ideal = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": GUIDE, "hoverinfo": "skip"}
        traces.append(shared | ideal | {"showlegend": False})
        for repair, bands in repairs.items():
            name, colour = REPAIRS[repair]
            line = {
                "x": bands["predicted"].to_numpy(),
                "y": bands["observed"].to_numpy(),
                "customdata": bands["rows"].to_numpy(),
                "hovertemplate": "%{y:.0%} of the %{customdata} rows near %{x:.2f} are positive",
                "line": {"color": colour, "width": 3.5 if repair == "known-c" else 1.5},
                "marker": {
                    "size": 2 + 2 * np.log10(bands["rows"].to_numpy()),
                    "line": {"width": 0},
                },
            }
            traces.append(shared | line | {"name": name, "legendgroup": name})
    layout |= {"yaxis": {"range": [-0.03, 1.14], "dtick": 0.5}}
    return finish(
        go.Figure(traces, layout), x="Predicted risk", y="Share truly positive", height=330
    )


def recording_chance(groups: Mapping[str, pd.DataFrame]) -> go.Figure:
    """c from the easiest positives to the hardest, for each of two mechanisms."""
    bars = [
        go.Bar(x=table.difficulty, y=table.c, name=name, marker_color=colour, yhoverformat=".2f")
        for (name, table), colour in zip(groups.items(), (BLUE, VERMILION), strict=True)
    ]
    figure = go.Figure(bars, {"yaxis": {"range": [0, 1]}, "xaxis": {"dtick": 1}})
    x = "Fifths of the training positives, from the easiest (1) to the hardest"
    return finish(figure, x=x, y="Share recorded, c", height=240)


def one_risk(risks: Mapping[str, float], true_risk: float) -> go.Figure:
    """Bars named by repair, against the risk that they should reach."""
    names, colours = zip(*(REPAIRS[repair] for repair in risks), strict=True)
    bars = go.Bar(
        y=names,
        x=list(risks.values()),
        orientation="h",
        marker_color=colours,
        texttemplate="%{x:.3~f}",
        hoverinfo="skip",
    )
    note = {"x": true_risk, "y": 1.14, "yref": "paper", "text": "True risk", "showarrow": False}
    layout = {
        "xaxis": {"range": [0, 1.05]},
        "yaxis": {"autorange": "reversed"},
        "shapes": [upright(true_risk)],
        "annotations": [note],
    }
    return finish(go.Figure(bars, layout), x="Predicted risk", height=220)


def audit_interval(c: float, c_low: float, c_high: float) -> go.Figure:
    dot = go.Scatter(
        x=[c],
        y=["Audit"],
        error_x={"array": [c_high - c], "arrayminus": [c - c_low], "width": 8},
        marker={"color": BLUE, "size": 12},
        hoverinfo="skip",
    )
    figure = go.Figure(dot, {"xaxis": {"range": [0, 1.02]}})
    return finish(figure, x="c, with its 95% interval", height=220)


def judged_rows(rows: int, positives: int, hidden: int) -> go.Figure:
    """A square for each test row of a perfect model."""
    kinds = (
        ("Found, and labelled", GREEN, np.arange(positives - hidden)),
        ("Found, but counted wrong", VERMILION, np.arange(positives - hidden, positives)),
        ("Negative", GREY, np.arange(positives, rows)),
    )
    squares = [
        {"x": row // 5, "y": -(row % 5), "name": name, "mode": "markers", "hoverinfo": "name"}
        | {"marker": {"color": colour, "symbol": "square", "size": 15}}
        for name, colour, row in kinds
    ]
    hide = {"visible": False, "fixedrange": True}
    return finish(go.Figure(squares, {"xaxis": hide, "yaxis": hide}), height=170)


def _titled(title: str) -> Spec:
    """In a small chart, a legend would take the room of the plot."""
    return {
        "showlegend": False,
        "title": {"text": title, "font": {"size": 13}, "x": 0.6, "xanchor": "center"},
    }
