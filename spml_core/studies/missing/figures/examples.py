"""Pictures for the small worked examples."""

from collections.abc import Mapping

import numpy as np
import plotly.graph_objects as go

from spml_core.studies.missing.figures.panels import GUIDE
from spml_core.studies.missing.figures.scores import REPAIRS
from spml_core.studies.style import BLUE, GREEN, GREY, VERMILION, finish


def one_risk(risks: Mapping[str, float], true_risk: float) -> go.Figure:
    """Bars named by repair, against the risk that they should reach."""
    titles = REPAIRS | {"known-c": ("Division by c", REPAIRS["known-c"][1])}
    names, colours = zip(*(titles[repair] for repair in risks), strict=True)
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
        "annotations": [note],
    }
    return finish(
        go.Figure(bars, layout).add_vline(true_risk, line=GUIDE), x="Predicted risk", height=220
    )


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
