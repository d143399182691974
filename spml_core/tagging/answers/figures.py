"""What a team's pilot says of its bias, and how precise a list of labels to check is."""

import pandas as pd
import plotly.graph_objects as go

from spml_core.style import BLUE, GREY, class_axis, finish
from spml_core.text import escape_plotly

MOST_CLASSES = 40


def team_bias(table: pd.DataFrame) -> go.Figure:
    """From `team_bias.team_bias`, without the classes that the pilot hardly holds."""
    shown = table[table["verdict"] != "too few to tell"].head(MOST_CLASSES)
    names, share = shown["class"].map(escape_plotly), shown["named_share"]
    figure = go.Figure()
    figure.add_bar(
        x=names,
        y=share,
        error_y={
            "array": shown["high"] - share,
            "arrayminus": share - shown["low"],
            "thickness": 1,
        },
        customdata=shown["images"],
        name="the given labels",
        marker_color=BLUE,
        hovertemplate="%{x}: named in %{y:.0%} of its %{customdata} images<extra></extra>",
    )
    marker = {"symbol": "diamond", "size": 9, "color": GREY}
    figure.add_scatter(
        x=names, y=shown["unbiased_share"], mode="markers", marker=marker, name="with no bias"
    )
    class_axis(finish(figure, y="Named when present"), shown["class"])
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.02])


def precision(curve: pd.DataFrame, chance: float) -> go.Figure:
    """From `Review.precision`."""
    figure = go.Figure()
    figure.add_scatter(
        x=curve["length"],
        y=curve["precision"],
        customdata=curve[["found", "recall"]],
        mode="lines",
        line_color=BLUE,
        hovertemplate="First %{x:,}: %{y:.1%} really missing<br>%{customdata[0]:,} labels, "
        "%{customdata[1]:.1%} of all that are missing<extra></extra>",
    )
    dashed = {"color": GREY, "dash": "dash", "width": 1}
    figure.add_hline(chance, line=dashed, annotation_text=f"a random list: {chance:.1%}")
    finish(figure, x="Length of the list (labels)", y="Really missing", height=300)
    figure.update_xaxes(type="log", dtick=1, tickformat=",d")
    return figure.update_yaxes(tickformat=".0%", range=[0, 1.03])
