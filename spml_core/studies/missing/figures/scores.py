"""One model's scores, looked at closely: histograms, ROC, precision-recall and reliability."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.arrays import Array
from spml_core.studies.missing.figures.panels import GUIDE, Panel, Spec, axis, figure
from spml_core.studies.style import BLUE, GREEN, GREY, ORANGE, PINK, SKY, VERMILION

REPAIRS = {
    "none": ("No repair", VERMILION),
    "known-c": ("Known c", BLUE),
    "elkan-noto": ("Elkan–Noto c", GREEN),
    "audit": ("Audited c", SKY),
    "prior-odds": ("Prior odds", PINK),
    "complete": ("No label missing", GREY),
}
UNIT = {"range": [-0.03, 1.03], "dtick": 0.5}


def score_histogram(bands: pd.DataFrame, threshold: float) -> Panel:
    colours = {"negatives": BLUE, "positives": ORANGE}
    steps: list[Spec] = [
        {
            "x": bands["score"].to_numpy(),
            "y": bands[name].to_numpy(),
            "name": name,
            "mode": "lines",
            "line": {"color": colour, "shape": "hvh", "width": 1},
            "fill": "tozeroy",
        }
        for name, colour in colours.items()
    ]
    title = ", ".join(f'<span style="color:{hue}">{name}</span>' for name, hue in colours.items())
    y = axis("Share of class", tickformat=".0%")
    return Panel(steps, axis("Predicted risk", **UNIT), y, title, marked=threshold)


def trade_off(
    points: pd.DataFrame, complete: pd.DataFrame, chosen: pd.Series, *, x: str, y: str, title: str
) -> Panel:
    """A ROC or precision-recall curve over that of complete labels. The dot is the threshold."""
    traces: list[Spec] = [
        {
            "x": table[x].to_numpy(),
            "y": table[y].to_numpy(),
            "customdata": table["threshold"].to_numpy(),
            "hovertemplate": "(%{x:.3f}, %{y:.3f}) at threshold %{customdata:.3f}",
            "mode": "lines",
            "name": name,
            "line": line,
        }
        for table, name, line in (
            (complete, "None missing", GUIDE),
            (points, "Chosen share", {"color": BLUE}),
        )
    ]
    dot = {"x": [chosen[x]], "y": [chosen[y]], "name": "Threshold", "mode": "markers"}
    traces.append(dot | {"marker": {"color": VERMILION, "size": 10}})
    x_axis, y_axis = (axis(column.replace("_", " ").capitalize(), **UNIT) for column in (x, y))
    return Panel(traces, x_axis, y_axis, title)


def reliability_diagrams(tables: Mapping[str, pd.DataFrame]) -> go.Figure:
    """A panel for each mechanism, and in it a line for each repair."""
    ideal = {"x": [0, 1], "y": [0, 1], "mode": "lines", "line": GUIDE, "hoverinfo": "skip"}
    panels = [
        Panel(
            [ideal, *map(_reliability, table["repair"], table["reliability"])],
            axis("Predicted risk", **UNIT),
            axis("Share truly positive", **UNIT),
            title,
        )
        for title, table in tables.items()
    ]
    return figure([panels], [220])


def _reliability(repair: str, bands: Mapping[str, Array]) -> Spec:
    name, colour = REPAIRS[repair]
    rows = bands["rows"]
    return {
        "x": bands["predicted"],
        "y": bands["observed"],
        "customdata": rows,
        "hovertemplate": "%{y:.0%} of the %{customdata} rows near %{x:.2f} are positive",
        "line": {"color": colour, "width": 3.5 if repair == "known-c" else 1.5},
        "marker": {"size": 2 + 2 * np.log10(rows), "line": {"width": 0}},
        "name": name,
        "legendgroup": name,
    }
