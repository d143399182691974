"""What each share costs, and mAP against the fully labelled share and against cost."""

import itertools
from collections.abc import Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from spml_core.style import GREY, INDIGO, ORANGE, colour, finish
from spml_core.text import escape_plotly

_DASHES = ("solid", "dash", "dashdot", "longdash", "longdashdot")
_SYMBOLS = ("circle", "square", "triangle-up", "cross", "x", "triangle-down", "pentagon")
_SHARE = "Training images fully labelled"


def quote(hours: pd.DataFrame) -> go.Figure:
    """What each share would cost, from `costs.quote`."""
    figure = go.Figure()
    shares = [f"{100 * share:g}%" for share in hours["full_fraction"]]
    parts = (
        ("validation", "validation images", GREY),
        ("single", "single labels", ORANGE),
        ("full", "full labels", INDIGO),
    )
    for column, name, fill in parts:
        figure.add_bar(
            x=shares, y=hours[column], name=name, marker_color=fill, hovertemplate="%{y:,.1f} hours"
        )
    finish(figure, x=_SHARE, y="Labelling time (hours)")
    figure.update_xaxes(type="category")
    return figure.update_layout(barmode="stack", hovermode="x unified", legend_traceorder="normal")


def against_share(plans: pd.DataFrame) -> go.Figure:
    """From `costs.plan_table`. The ceiling is a level, which leaves the small shares room."""
    complete = plans["full_fraction"] == 1
    figure = _curves(plans[~complete & (plans["per_class"] == 0)], "full_fraction")
    for ceiling in plans.loc[complete & ~plans["biased"], "test_map"]:
        figure.add_hline(
            ceiling,
            line={"color": GREY, "dash": "dash", "width": 1},
            annotation_text=f"every image fully labelled: {ceiling:.1f}",
            annotation_position="top left",
        )
    finish(figure, x=_SHARE, y="Test mAP")
    return figure.update_xaxes(tickformat=".0%")


def against_cost(plans: pd.DataFrame, chosen: Sequence[dict[str, Any]]) -> go.Figure:
    """The `chosen` plans are ringed."""
    figure = _curves(plans, "hours")
    if chosen:
        figure.add_scatter(
            x=[plan["hours"] for plan in chosen],
            y=[plan["test_map"] for plan in chosen],
            mode="markers",
            marker={"symbol": "circle-open", "size": 20, "color": ORANGE, "line_width": 2.5},
            name="chosen",
            hoverinfo="skip",
        )
    finish(figure, x="Labelling time with validation (hours)", y="Test mAP")
    return figure.update_xaxes(type="log", tickformat=",.4~r")  # room for the cheap plans


def _curves(plans: pd.DataFrame, x: str) -> go.Figure:
    """A bias has its colour, and a loss its dash and symbol."""
    figure = go.Figure()
    alone = ~plans["biased"]
    styles = zip(itertools.cycle(_DASHES), itertools.cycle(_SYMBOLS), strict=False)
    by_loss = dict(zip(sorted(set(plans.loc[~alone, "loss"])), styles, strict=False))
    for (bias, loss), rows in plans[~alone].groupby(["bias", "loss"]):
        name = escape_plotly(f"{bias}, {loss}")
        ink, (dash, symbol) = colour(rows["bias_name"].iloc[0]), by_loss[loss]
        _curve(figure, rows[rows["per_class"] == 0], x, name, ink, dash, symbol)
        if rows["per_class"].any():  # they branch off the smallest share
            branch = rows[rows["full_fraction"] == rows["full_fraction"].min()]
            _curve(figure, branch, x, f"{name}, checked answers", ink, "dot", "star")
    if alone.any():
        _curve(figure, plans[alone], x, "full labels alone", GREY, "dot", "diamond")
    return figure.update_layout(showlegend=True)


def _curve(
    figure: go.Figure, rows: pd.DataFrame, x: str, name: str, ink: str, dash: str, symbol: str
) -> None:
    rows = rows.sort_values(x)
    figure.add_scatter(
        x=rows[x],
        y=rows["test_map"],
        error_y={"array": rows["test_deviation"].fillna(0), "thickness": 1, "width": 3},
        customdata=rows[
            ["full_images", "single_labels", "hours", "val_map", "seeds", "checked_answers"]
        ],
        name=name,
        mode="lines+markers",
        line={"color": ink, "dash": dash},
        marker={"symbol": symbol, "size": 7},
        hovertemplate=f"<b>{name}</b><br>"
        "%{customdata[0]:,} full images, %{customdata[1]:,} single labels<br>"
        "%{customdata[5]:,} checked answers<br>"
        "%{customdata[2]:,.1f} hours<br>Test mAP %{y:.1f}, validation %{customdata[3]:.1f}<br>"
        "Seeds: %{customdata[4]}<extra></extra>",
    )
