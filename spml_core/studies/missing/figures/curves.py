"""Measures against the share of positives left unlabelled."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.missing.figures.panels import GUIDE, Panel, Spec, axis, figure
from spml_core.studies.style import BLUE, GREEN, PINK, VERMILION, colour, translucent
from spml_core.text import escape_plotly

TITLES = {
    "map": "mAP",
    "auroc": "AUROC",
    "precision": "Precision",
    "recall": "Recall",
    "mean_risk": "Mean predicted risk",
}
COLOURS = {"auroc": BLUE, "precision": GREEN, "recall": VERMILION, "mean_risk": PINK}
PAIR = (BLUE, VERMILION)
SHARE = "Positives left unlabelled"
SHARE_AXIS = axis(SHARE, tickformat=".0%", range=[-0.02, 1.0])


def training_figure(curves: pd.DataFrame, chosen: pd.Series, below: Sequence[Panel]) -> go.Figure:
    """The four measures on one axis, with dots for the one model that `below` looks into."""
    lines = [t for name, hue in COLOURS.items() for t in band(curves, name, TITLES[name], hue)]
    dots = {
        "x": [chosen.missing] * len(COLOURS),
        "y": [chosen[name] for name in COLOURS],
        "mode": "markers",
        "marker": {"color": list(COLOURS.values()), "size": 10},
        "hovertemplate": "%{y:.3f}<extra>The chosen model</extra>",
    }
    gap = curves["missing"][curves["precision"].isna()]
    undefined = {"text": "precision<br>undefined", "font": {"color": GREEN}, "y": 0.65}
    panel = Panel(
        [*lines, true_rate(curves), dots],
        SHARE_AXIS,
        axis("On the test set", range=[-0.03, 1.03]),
        marked=chosen.missing,
        notes=[undefined | {"x": gap.mean()}] if len(gap) else [],
    )
    return figure([[panel], below], [195, 115])


def evaluation_figure(curves: Mapping[str, pd.DataFrame], chosen: float) -> go.Figure:
    panels = [compared(curves, measure, chosen) for measure in COLOURS]
    return figure([panels[:2], panels[2:]], [150, 150])


def mechanism_figure(
    curves: Mapping[str, pd.DataFrame], chosen: float, groups: Mapping[str, pd.DataFrame]
) -> go.Figure:
    """The four measures, and c from the easiest positives to the hardest."""
    panels = [compared(curves, measure, chosen) for measure in COLOURS]
    lines = [
        _line(table["difficulty"], table["c"], name, hue) | {"mode": "lines+markers"}
        for (name, table), hue in zip(groups.items(), PAIR, strict=True)
    ]
    x = axis("Fifths of the positives, easiest to hardest", dtick=1)
    chance = Panel(lines, x, axis("Share recorded, c", range=[-0.05, 1.05]))
    return figure([panels[:3], [panels[3], chance]], [150, 150])


def sweep_figure(curves: Mapping[str, pd.DataFrame], runs: pd.DataFrame, score: str) -> go.Figure:
    """A dataset's curves, with a diamond for each bias's single-positive runs."""
    panels = [compared(curves, measure, None) for measure in TITLES]
    panels[0].y.update(axis(score))
    kept = [
        _line(table["missing"], table["c"], name, hue)
        for (name, table), hue in zip(curves.items(), PAIR, strict=False)
    ]
    panels.append(Panel(kept, SHARE_AXIS, axis("Share recorded, c")))
    for panel, measure in zip(panels, [*TITLES, "c"], strict=True):
        panel.traces.extend(_diamond(run, measure) for _, run in runs.iterrows())
    return figure([panels[:3], panels[3:]], [150, 150])


def compared(curves: Mapping[str, pd.DataFrame], measure: str, chosen: float | None) -> Panel:
    """One measure, with a line for each of one or two experiments."""
    lines = [
        trace
        for (name, table), hue in zip(curves.items(), PAIR, strict=False)
        for trace in band(table, measure, name, hue)
    ]
    if measure == "mean_risk" and curves:
        lines.append(true_rate(next(iter(curves.values()))))
    return Panel(lines, SHARE_AXIS, axis(TITLES[measure]), marked=chosen)


def band(curves: pd.DataFrame, measure: str, name: str, hue: str) -> list[Spec]:
    """The range over repeats, and the mean. Both stop where the measure is undefined."""
    known = curves[measure].notna().to_numpy()
    x, low, high = (
        curves[column].to_numpy()[known]
        for column in ("missing", f"{measure}_low", f"{measure}_high")
    )
    area = {
        "x": np.concatenate([x, x[::-1]]),
        "y": np.concatenate([low, high[::-1]]),
        "mode": "none",
        "fill": "toself",
        "fillcolor": translucent(hue, 0.22),
        "legendgroup": name,
        "showlegend": False,
        "hoverinfo": "skip",
    }
    return [area, _line(curves["missing"], curves[measure], name, hue)]


def true_rate(curves: pd.DataFrame) -> Spec:
    line = _line(curves["missing"], curves["true_rate"], "True rate", "")
    return line | {"line": GUIDE | {"dash": "dash"}}


def _diamond(run: pd.Series, measure: str) -> Spec:
    name, outline = escape_plotly(run["bias"]), {"color": "white", "width": 1}
    marker = {"color": colour(run["bias"]), "symbol": "diamond", "size": 10, "line": outline}
    place = {"x": [run["missing"]], "y": [run[measure]], "yhoverformat": ".3f"}
    return place | {"name": name, "legendgroup": name, "mode": "markers", "marker": marker}


def _line(x: pd.Series, y: pd.Series, name: str, hue: str) -> Spec:
    named = {"name": name, "legendgroup": name, "yhoverformat": ".3f"}
    return named | {
        "x": x.to_numpy(),
        "y": y.to_numpy(),
        "mode": "lines",
        "line": {"color": hue},
    }
