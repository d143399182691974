"""Figures of a model: how its quality grew with the answers, and a photograph's probabilities."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.style import BLUE, GREY, ORANGE, VERMILION, finish, shortened
from spml_core.tagging.predictions import Predictions
from spml_core.text import counted, escape_plotly

LIKELIEST = 8  # classes that are shown for a photograph, unless it has more tags
MOST_DESCRIBED = 6  # models whose answers fit below the axis


def against_answers(history: pd.DataFrame) -> go.Figure:
    """Plot each model's F1, from the table that `quality.history` returns."""
    figure, f1 = go.Figure(), history["f1"]
    if f1.notna().any():
        figure.add_scatter(
            y=f1,
            error_y={"array": history["high"] - f1, "arrayminus": f1 - history["low"]},
            name="Estimate, with its 95% confidence interval",
            line_color=BLUE,
        )
    if history["true_f1"].notna().any():
        line = {"color": ORANGE, "dash": "dash"}
        figure.add_scatter(
            y=history["true_f1"], name="Measured on the hidden full labels", line=line
        )
    ticks = [
        f"{counted(checked, 'label')} checked<br>{counted(images, 'image')} labelled fully"
        if images or checked
        else "no answers"
        for images, checked in history[["images_labelled", "labels_checked"]].to_numpy().tolist()
    ]
    hover = "F1 %{y:.3f}<br>%{text}<extra></extra>"
    figure.update_traces(mode="lines+markers", text=ticks, hovertemplate=hover, x0=1)
    simulated = " (simulated answers)" * history["simulated"].any().item()
    finish(figure, x=f"Models, in the order in which they were used{simulated}", y="F1")
    if len(ticks) <= MOST_DESCRIBED:
        figure.update_xaxes(tickvals=list(range(1, len(ticks) + 1)), ticktext=ticks)
    return figure.update_layout(showlegend=True).update_xaxes(range=[0.6, len(ticks) + 0.4])


def likeliest(found: Predictions, photograph: int) -> go.Figure:
    """Plot the probabilities and thresholds of a photograph's tags and next likeliest classes."""
    chances = found.calibration.probabilities(found.scores[photograph])
    given = chances >= (thresholds := found.calibration.thresholds)
    shown = np.lexsort([-chances, ~given])[: max(LIKELIEST, given.sum())]
    figure = go.Figure()
    figure.add_bar(
        x=chances[shown],
        orientation="h",
        marker_color=np.where(given[shown], BLUE, GREY),
        name="probability",
        showlegend=False,
    )
    marker = {"symbol": "line-ns", "size": 18, "line": {"width": 2, "color": VERMILION}}
    places = list(range(len(shown)))
    figure.add_scatter(
        x=thresholds[shown], y=places, mode="markers", marker=marker, name="Threshold"
    )
    finish(figure, x="Probability", height=100 + 24 * len(shown)).update_layout(showlegend=True)
    names = [escape_plotly(shortened(found.classes[label])) for label in shown]
    figure.update_yaxes(tickvals=places, ticktext=names, autorange="reversed")
    return figure.update_xaxes(range=[0, 1], tickformat=".0%")
