"""Learning curves and precision-recall curves."""

from collections import defaultdict
from itertools import cycle

import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.style import PALETTE, colour, finish
from spml_core.text import escape_plotly

_DASHES = ("solid", "dash", "dot", "dashdot")  # for curves of one colour


def learning(curves: pd.DataFrame, value: str, height: int = 320) -> go.Figure:
    """`loss` or `val_map` by epoch. Curves keep their bias's colour where they have one."""
    figure = _lines(curves, "epoch", value)
    title = "Training loss" if value == "loss" else "Validation mAP"
    return finish(figure, x="Epoch", y=title, height=height)


def precision_recall(curves: pd.DataFrame) -> go.Figure:
    figure = _lines(curves, "recall", "precision")
    figure.update_layout(xaxis_range=[0, 1], yaxis_range=[0, 1.02])
    return finish(figure, x="Recall", y="Precision")


def _lines(curves: pd.DataFrame, x: str, y: str) -> go.Figure:
    figure = go.Figure(layout={"showlegend": True})
    dashes: defaultdict[str, cycle[str]] = defaultdict(lambda: cycle(_DASHES))
    for (name, points), spare in zip(curves.groupby("curve", sort=False), cycle(PALETTE)):
        hue = colour(points["bias"].iloc[0]) if "bias" in points else spare
        figure.add_scatter(
            x=points[x],
            y=points[y],
            name=escape_plotly(str(name)),
            mode="lines" if len(points) > 1 else "markers",
            line={"color": hue, "dash": next(dashes[hue])},
        )
    return figure
