"""Bias models against people, and what people name."""

import pandas as pd
import plotly.graph_objects as go

from spml_core.plots.style import BLUE, SKY, colour, finish
from spml_core.text import escape_plotly

_MEASURES = {
    "log_loss": ("Log loss (nats; lower is better)", ".2f"),
    "top1": ("Top-1 accuracy (higher is better)", ".0%"),
}


def scores(models: pd.DataFrame, measure: str) -> go.Figure:
    """One measure for each bias, with its interval; the lowest log loss at the top."""
    title, style = _MEASURES[measure]
    models = models.sort_values("log_loss", ascending=False)
    values, high = models[measure], models[f"{measure}_high"]
    names = [escape_plotly(name) for name in models["bias"]]
    bars = go.Bar(
        x=values,
        y=names,
        orientation="h",
        marker_color=[colour(name) for name in models["bias"]],
        error_x={"array": high - values, "arrayminus": values - models[f"{measure}_low"]},
        hovertemplate=f"%{{y}}: %{{x:{style}}}<extra></extra>",
    )
    texts = [f" {value:{style}}" for value in values]
    labels = go.Scatter(
        x=high, y=names, text=texts, mode="text", textposition="middle right", hoverinfo="skip"
    )
    figure = finish(go.Figure([bars, labels]), x=title, height=90 + 30 * len(models))
    figure.update_xaxes(tickformat=style, range=[0, 1.15 * high.max()])
    return figure.update_layout(showlegend=False, margin_t=5, yaxis_type="category")


def naming(classes: pd.DataFrame, *, first_only: bool) -> go.Figure:
    """How often each class is named when it is present."""
    figure = go.Figure()
    series = [("named_share", "Named anywhere", SKY), ("first_share", "Named first", BLUE)]
    for column, name, hue in series[first_only:]:
        figure.add_bar(x=_names(classes), y=classes[column], name=name, marker_color=hue)
    finish(figure, x="Class", y="Share of answers where it is present")
    figure.update_yaxes(tickformat=".0%")
    return figure.update_layout(barmode="overlay", hovermode="x unified", xaxis_type="category")


def weights(classes: pd.DataFrame) -> go.Figure:
    classes = classes.sort_values("weight", ascending=False)
    dots = go.Scatter(
        x=_names(classes),
        y=classes["weight"],
        mode="markers",
        marker={"color": colour("fitted"), "size": 8},
        hovertemplate="%{x}: %{y:.3g}<extra></extra>",
    )
    figure = finish(go.Figure(dots), x="Class", y="Weight f_i (1 is typical; log scale)")
    return figure.update_layout(yaxis={"type": "log", "dtick": "D2"}, xaxis_type="category")


def _names(classes: pd.DataFrame) -> list[str]:
    return [escape_plotly(name) for name in classes["class"]]
