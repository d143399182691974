"""Quality against the answers given, and one photograph's probabilities."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.style import BLUE, GREY, ORANGE, VERMILION, finish, shortened
from spml_core.tagging.predictions import Predictions
from spml_core.text import counted, escape_plotly

LIKELIEST = 8


def against_answers(history: pd.DataFrame) -> go.Figure:
    """From `quality.history`."""
    figure, f1 = go.Figure(), history["f1"]
    if f1.notna().any():
        figure.add_scatter(
            y=f1,
            error_y={"array": history["high"] - f1, "arrayminus": f1 - history["low"]},
            name="estimate, with its 95% interval",
            line_color=BLUE,
        )
    if history["true_f1"].notna().any():
        line = {"color": ORANGE, "dash": "dash"}
        figure.add_scatter(y=history["true_f1"], name="by the hidden full labels", line=line)
    figure.update_traces(mode="lines+markers", hovertemplate="F1 %{y:.3f}<extra></extra>")
    ticks = [
        f"{counted(checked, 'label')} checked<br>{counted(images, 'image')} labelled fully"
        if images or checked
        else "no answers"
        for images, checked in history[["images_labelled", "labels_checked"]].to_numpy().tolist()
    ]
    title = (
        "Answers that the model was trained on" + " (simulated)" * history["simulated"].any().item()
    )
    finish(figure, x=title, y="F1").update_layout(showlegend=True)
    places = list(range(len(ticks)))
    return figure.update_xaxes(tickvals=places, ticktext=ticks, range=[-0.4, len(ticks) - 0.6])


def likeliest(found: Predictions, photograph: int) -> go.Figure:
    """The classes that it is given, and the next likeliest, each with its threshold."""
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
        x=thresholds[shown], y=places, mode="markers", marker=marker, name="tagged from here on"
    )
    finish(figure, x="Probability", height=100 + 24 * len(shown)).update_layout(showlegend=True)
    names = [escape_plotly(shortened(found.classes[label])) for label in shown]
    figure.update_yaxes(tickvals=places, ticktext=names, autorange="reversed")
    return figure.update_xaxes(range=[0, 1], tickformat=".0%")
