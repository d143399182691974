"""What each bias leaves of each class."""

from collections.abc import Sequence

import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.style import GREY, colour, finish, shortened
from spml_core.text import escape_plotly


def survival(table: pd.DataFrame, classes: Sequence[str]) -> go.Figure:
    """Bars for the expected share and marks for the drawn one, from `starvation.compare`.

    A point's x is its class's position in `classes`.
    """
    figure = go.Figure()
    ticks = [escape_plotly(shortened(name)) for name in classes]
    width = 0.8 / table["bias"].nunique()
    for number, (bias, rows) in enumerate(table.groupby("bias", sort=False)):
        rows = rows.set_index("class").loc[list(classes)]
        x = [at - 0.4 + (number + 0.5) * width for at in range(len(classes))]
        hover = [_hover(escape_plotly(str(name)), str(bias), row) for name, row in rows.iterrows()]
        common = {"x": x, "hovertext": hover, "hoverinfo": "text", "legendgroup": bias}
        figure.add_bar(
            y=rows["expected_share"],
            width=width,
            name=escape_plotly(str(bias)),
            marker_color=colour(str(bias)),
            **common,
        )
        marker = {"size": 6, "color": "white", "line": {"width": 1.5, "color": colour(str(bias))}}
        figure.add_scatter(
            y=rows["drawn_share"], mode="markers", marker=marker, showlegend=False, **common
        )
    if table["drawn_share"].notna().any():
        key = {"size": 7, "color": "white", "line": {"width": 1.5, "color": GREY}}
        figure.add_scatter(x=[None], y=[None], mode="markers", marker=key, name="drawn")
    finish(figure, x="Class, hardest hit first", y="Share of positives that survive", height=360)
    figure.update_xaxes(
        tickvals=list(range(len(ticks))), ticktext=ticks, range=[-0.6, len(ticks) - 0.4]
    )
    figure.update_xaxes(tickangle=-40 if len(ticks) <= 40 else -90, ticklabeloverflow="allow")
    figure.update_yaxes(tickformat=".0%", rangemode="tozero")
    return figure.update_layout(barmode="overlay", hovermode="closest")


def _hover(name: str, bias: str, row: "pd.Series[float]") -> str:
    lines = [
        f"<b>{name}</b> under {escape_plotly(bias)}",
        f"{row['positives']:,.0f} positives",
        f"Expected: {row['expected_labels']:,.1f} labels ({row['expected_share']:.1%})",
    ]
    if row["label_sets"]:
        lines.append(f"Drawn: {row['drawn_labels']:,.1f} labels ({row['drawn_share']:.1%})")
    return "<br>".join(lines)
