"""An overlay as figures."""

from collections import Counter

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.results.overlay import Overlay
from spml_core.style import GREY, colour, finish, translucent
from spml_core.text import escape_plotly

AXES = {
    "val-map": ("Epoch", "Validation mAP"),
    "loss": ("Epoch", "Training loss"),
    "precision-recall": ("Recall", "Precision"),
    "roc": ("False positive rate", "True positive rate"),
    "precision": ("Threshold", "Precision"),
    "recall": ("Threshold", "Recall"),
}
BY_EPOCH = ("val-map", "loss")
_DASHES = ("", "7,4", "2,3", "9,3,2,3", "14,4", "2,7", "9,3,2,3,2,3", "4,8")  # in pixels


def pens(overlay: Overlay) -> dict[str, tuple[str, str]]:
    """Each curve's colour and dashes, which tell curves of one colour apart."""
    found, used = {}, Counter[str]()
    for name, hue in overlay.hues.items():
        ink = colour(hue) if hue else GREY
        found[name] = ink, _DASHES[used[ink] % len(_DASHES)]
        used[ink] += 1
    return found


def draw(overlay: Overlay, kind: str, *, legend: bool = True, height: int = 380) -> go.Figure:
    """Each curve's mean over seeds, in a band from the lowest seed to the highest.

    Where only some seeds have a value, as after one has stopped, those are drawn by themselves.
    """
    behind, means = [], []
    points = overlay.points[overlay.points["kind"] == kind]
    for name, (ink, dashes) in pens(overlay).items():
        seeds = points[points["curve"] == name].pivot(index="x", columns="seed", values="y")
        if seeds.empty:
            continue
        shared, title = seeds.dropna(), escape_plotly(name)
        dash = ",".join(f"{length}px" for length in dashes.split(",")) if dashes else "solid"
        quiet = {"legendgroup": title, "showlegend": False, "hoverinfo": "skip", "mode": "lines"}
        if seeds.shape[1] > 1:
            band = {"fill": "toself", "fillcolor": translucent(ink, 0.18), "line": {"width": 0}}
            behind.append(_outline(shared) | quiet | band)
        if len(shared) < len(seeds):
            line = {"color": translucent(ink, 0.55), "width": 1, "dash": dash}
            behind.append(_stragglers(seeds) | quiet | {"line": line})
        means.append(
            {
                "x": shared.index.to_numpy(),
                "y": shared.mean(axis=1).to_numpy(),
                "name": title,
                "legendgroup": title,
                "mode": "lines" if len(shared) > 1 else "markers",
                "line": {"color": ink, "dash": dash, "width": 2.2 if overlay.hues[name] else 1.2},
                "hovertemplate": f"{title}<br>%{{y:.3~f}} at %{{x:.3~f}}<extra></extra>",
            }
        )
    figure = finish(go.Figure(behind + means), x=AXES[kind][0], y=AXES[kind][1], height=height)
    if kind not in BY_EPOCH:
        figure.update_layout(xaxis_range=[-0.01, 1.01], yaxis_range=[0, 1.02])
    elif points["x"].max() < 8:  # or else ticks fall between epochs
        figure.update_xaxes(dtick=1)
    figure.update_layout(xaxis_title_standoff=6, yaxis_title_standoff=6)
    # Beside the curves: above them, a long legend would take their height.
    beside = {"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top", "tracegroupgap": 0}
    return figure.update_layout(showlegend=legend, legend=beside, margin_t=24)


def _outline(seeds: pd.DataFrame) -> dict[str, object]:
    edge = pd.concat([seeds.min(axis=1), seeds.max(axis=1)[::-1]])
    return {"x": edge.index.to_numpy(), "y": edge.to_numpy()}


def _stragglers(seeds: pd.DataFrame) -> dict[str, object]:
    """One line with gaps, through each seed from the last place that all of them reach."""
    alone = seeds.isna().any(axis=1)
    rest = seeds[alone | alone.shift(-1, fill_value=False)]
    ys = np.vstack([rest.to_numpy(), np.full(rest.shape[1], np.nan)])
    return {"x": np.tile([*rest.index, np.nan], rest.shape[1]), "y": ys.ravel(order="F")}
