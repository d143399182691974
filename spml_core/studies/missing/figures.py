"""Pictures for the small worked examples."""

import numpy as np
import plotly.graph_objects as go

from spml_core.studies.missing.article import OneRisk
from spml_core.style import BLUE, GREEN, GREY, PINK, VERMILION, finish


def one_risk(risks: OneRisk, true_risk: float) -> go.Figure:
    """What each repair returns, against the risk that it should reach."""
    bars = go.Bar(
        y=["Division by c", "Prior odds", "No repair"],
        x=[risks.divided, risks.prior_odds, risks.recorded_risk],
        orientation="h",
        marker_color=[BLUE, PINK, VERMILION],
        texttemplate="%{x:.3~f}",
        hoverinfo="skip",
    )
    figure = go.Figure(bars, {"xaxis": {"range": [0, 1.05]}})
    figure.add_vline(true_risk, line_dash="dot", line_color=GREY, annotation_text="True risk")
    return finish(figure.update_annotations(yanchor="bottom"), x="Predicted risk", height=220)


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
