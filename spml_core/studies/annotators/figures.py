"""Biases against people, and what people name."""

import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.style import BLUE, GREY, SKY, colour, finish
from spml_core.text import escape_plotly

_EVERY_CLASS = {"type": "category", "dtick": 1, "tickfont": {"size": 11}}
_MEASURES = {
    "log_loss": ("Log loss (nats; lower is better)", ".2f"),
    "top1": ("Top-1 accuracy (higher is better)", ".0%"),
}


def scores(table: pd.DataFrame, measure: str) -> go.Figure:
    """One measure for each bias, with its interval; the lowest log loss at the top."""
    title, style = _MEASURES[measure]
    table = table.sort_values("log_loss", ascending=False)
    values, high = table[measure], table[f"{measure}_high"]
    names = [escape_plotly(name) for name in table["bias"]]
    bars = go.Bar(
        x=values,
        y=names,
        orientation="h",
        marker_color=[colour(name) for name in table["bias"]],
        error_x={
            "color": GREY,
            "array": high - values,
            "arrayminus": values - table[f"{measure}_low"],
        },
        hovertemplate=f"%{{y}}: %{{x:{style}}}<extra></extra>",
    )
    texts = [f"&nbsp;{value:{style}}" for value in values]
    labels = go.Scatter(
        x=high, y=names, text=texts, mode="text", textposition="middle right", hoverinfo="skip"
    )
    figure = finish(go.Figure([bars, labels]), x=title, height=90 + 30 * len(table))
    figure.update_xaxes(tickformat=style, range=[0, 1.15 * high.max()])
    return figure.update_layout(showlegend=False, margin_t=5, yaxis_type="category")


def naming(classes: pd.DataFrame, *, first_only: bool) -> go.Figure:
    """How often each class is named when it is present."""
    figure = go.Figure()
    series = [("named_share", "Named anywhere", SKY), ("first_share", "Named first", BLUE)]
    for column, name, hue in series[first_only:]:
        figure.add_bar(x=_names(classes), y=classes[column], name=name, marker_color=hue)
    finish(figure, x="Class", y="Share of answers")
    figure.update_yaxes(tickformat=".0%")
    return figure.update_layout(barmode="overlay", hovermode="x unified", xaxis=_EVERY_CLASS)


def weights(classes: pd.DataFrame) -> go.Figure:
    classes = classes.sort_values("weight", ascending=False)
    dots = go.Scatter(
        x=_names(classes),
        y=classes["weight"],
        mode="markers",
        marker={"color": colour("fitted"), "size": 8},
        hovertemplate="%{x}: %{y:.3g}<extra></extra>",
    )
    ticks = [0.001, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100]
    figure = finish(go.Figure(dots), x="Class", y="Weight f_i (log scale)")
    return figure.update_layout(yaxis={"type": "log", "tickvals": ticks}, xaxis=_EVERY_CLASS)


def _names(classes: pd.DataFrame) -> list[str]:
    return [escape_plotly(name) for name in classes["class"]]
