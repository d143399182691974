"""Measures against the share of positives left unlabelled.

Figures are made from plain dicts in one call: `add_trace`, `add_vline` and `make_subplots` would
take most of the time that a slider's move is allowed.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.plots.style import BLUE, GREEN, GREY, PINK, VERMILION, finish, translucent

Spec = dict[str, Any]

TITLES = {
    "map": "mAP",
    "auroc": "AUROC",
    "precision": "Precision",
    "recall": "Recall",
    "mean_risk": "Mean predicted risk",
}
COLOURS = {"auroc": BLUE, "precision": GREEN, "recall": VERMILION, "mean_risk": PINK}
SHARE = "Positives left unlabelled"
SHARE_AXIS = {"tickformat": ".0%", "range": [-0.02, 1.0]}
GUIDE = {"color": GREY, "width": 1.5, "dash": "dot"}


def training_curves(curves: pd.DataFrame, chosen: pd.Series) -> go.Figure:
    """The four measures on one axis. The dots are one model, at the chosen share."""
    traces = [
        t for name, colour in COLOURS.items() for t in band(curves, name, TITLES[name], colour)
    ]
    dots = {
        "x": [chosen.missing] * len(COLOURS),
        "y": [chosen[name] for name in COLOURS],
        "mode": "markers",
        "marker": {"color": list(COLOURS.values()), "size": 10},
        "showlegend": False,
        "hoverinfo": "skip",
    }
    layout = {
        "xaxis": SHARE_AXIS,
        "yaxis": {"range": [-0.03, 1.03]},
        "shapes": [upright(chosen.missing)],
        "annotations": _undefined_precision(curves),
        "hovermode": "x unified",
    }
    figure = go.Figure([*traces, true_rate(curves), dots], layout)
    return finish(figure, x=f"{SHARE} in training", y="On the test set (0 to 1)", height=270)


def compared_curves(curves: Mapping[str, pd.DataFrame], chosen: float) -> go.Figure:
    """A panel for each measure, and in it a line for each of two experiments."""
    panels = {}
    for name in COLOURS:
        lines = zip(curves.items(), (BLUE, VERMILION), strict=True)
        panels[TITLES[name]] = [t for (title, df), hue in lines for t in band(df, name, title, hue)]
    panels[TITLES["mean_risk"]].append(true_rate(next(iter(curves.values()))))
    return grid(panels, columns=2, height=430, marked=chosen)


def grid(
    panels: Mapping[str, list[Spec]], *, columns: int, height: int, marked: float | None = None
) -> go.Figure:
    """Panels with one legend, each named by its y axis."""
    rows = -(-len(panels) // columns)
    gaps = {"xgap": 0.09 * columns + 0.04, "ygap": 0.2}
    layout: Spec = {"grid": {"rows": rows, "columns": columns, "pattern": "independent"} | gaps}
    traces, shapes, listed = [], [], set()
    for place, (title, panel) in enumerate(panels.items()):
        axis = str(place + 1) if place else ""
        lowest = place >= len(panels) - columns
        layout[f"xaxis{axis}"] = SHARE_AXIS | {"title": SHARE if lowest else ""}
        layout[f"yaxis{axis}"] = {"title": {"text": title, "standoff": 6}}
        if marked is not None:
            shapes.append(upright(marked, axis))
        for trace in panel:
            shown = trace.get("showlegend", True) and trace["name"] not in listed
            listed |= {trace["name"]} if shown else set()
            traces.append(trace | {"xaxis": f"x{axis}", "yaxis": f"y{axis}", "showlegend": shown})
    figure = go.Figure(traces, layout | {"shapes": shapes})
    return finish(figure, x=layout["xaxis"]["title"], y=next(iter(panels)), height=height)


def band(curves: pd.DataFrame, measure: str, name: str, colour: str) -> list[Spec]:
    """The range over repeats, and the mean. Both stop where the measure is undefined."""
    missing, mean = curves["missing"].to_numpy(), curves[measure].to_numpy()
    low, high = (curves[f"{measure}_{end}"].to_numpy() for end in ("low", "high"))
    known = ~np.isnan(mean)
    shared = {"name": name, "legendgroup": name, "mode": "lines"}
    area = {
        "x": np.concatenate([missing[known], missing[known][::-1]]),
        "y": np.concatenate([low[known], high[known][::-1]]),
        "fill": "toself",
        "fillcolor": translucent(colour, 0.22),
        "line": {"width": 0},
        "showlegend": False,
        "hoverinfo": "skip",
    }
    line = {"x": missing, "y": mean, "line": {"color": colour}, "yhoverformat": ".3f"}
    return [shared | area, shared | line]


def true_rate(curves: pd.DataFrame) -> Spec:
    return {
        "x": curves["missing"].to_numpy(),
        "y": curves["true_rate"].to_numpy(),
        "name": "True rate",
        "mode": "lines",
        "line": GUIDE | {"dash": "dash"},
        "yhoverformat": ".3f",
    }


def upright(x: float, axis: str = "") -> Spec:
    ends = {"x0": x, "x1": x, "y0": 0, "y1": 1}
    return {"type": "line", "xref": f"x{axis}", "yref": f"y{axis} domain", "line": GUIDE} | ends


def _undefined_precision(curves: pd.DataFrame) -> list[Spec]:
    gap = curves["missing"][curves["precision"].isna()]
    note = {"text": "precision<br>undefined", "font": {"color": GREEN}, "showarrow": False}
    return [note | {"x": gap.mean(), "y": 0.7}] if len(gap) else []
