"""Biases against people."""

import pandas as pd
import plotly.graph_objects as go

from spml_core.style import GREY, colour, finish
from spml_core.text import escape_plotly

_MEASURES = {
    "log_loss": ("Log loss: lower is better", ".2f"),
    "top1": ("How often its likeliest class is the one named first", ".0%"),
}


def scores(table: pd.DataFrame, measure: str) -> go.Figure:
    """One measure for each bias, with its interval; the best at the top."""
    title, style = _MEASURES[measure]
    table = table.sort_values(measure, ascending=measure == "top1")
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
    texts = [f"&nbsp;&nbsp;&nbsp;{value:{style}}" for value in values]
    labels = go.Scatter(
        x=high, y=names, text=texts, mode="text", textposition="middle right", hoverinfo="skip"
    )
    figure = finish(go.Figure([bars, labels]), x=title, height=90 + 30 * len(table))
    figure.update_xaxes(tickformat=style, range=[0, 1.25 * high.max()])
    return figure.update_layout(showlegend=False, margin_t=5, yaxis_type="category")
