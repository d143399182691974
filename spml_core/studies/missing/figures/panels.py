"""Several panels as one figure.

Streamlit builds a changed chart anew in the browser, at a cost for each chart that a slider cannot
afford four times. So does Python, for each call of `add_trace`, `add_vline` or `make_subplots`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import plotly.graph_objects as go

from spml_core.arrays import digest
from spml_core.studies.style import GREY

Spec = dict[str, Any]  # a trace, axis or annotation, as Plotly takes it

GUIDE = {"color": GREY, "width": 1.5, "dash": "dot"}
LEFT, TOP, LEGEND, BELOW_PANEL, BETWEEN_ROWS = 52, 38, 30, 46, 30  # pixels
BETWEEN_COLUMNS = 0.11  # of the width


@dataclass(frozen=True)
class Panel:
    traces: list[Spec]
    x: Spec
    y: Spec
    title: str = ""
    marked: float | None = None  # the x of an upright dotted line
    notes: list[Spec] = field(default_factory=list)


def axis(title: str, **settings: Any) -> Spec:
    # Fixed margins spare Plotly a second pass over the whole figure.
    return {"title": {"text": title, "standoff": 6}, "automargin": False} | settings


def figure(rows: Sequence[Sequence[Panel]], heights: Sequence[int]) -> go.Figure:
    """Rows of panels, of the given heights in pixels. The legend lists each name once."""
    top = TOP + (20 if rows[0][0].title else 0)
    inner = sum(heights) + (len(rows) - 1) * (BELOW_PANEL + BETWEEN_ROWS)
    layout: Spec = {
        "height": top + inner + BELOW_PANEL,
        "margin": {"l": LEFT, "r": 16, "t": top, "b": BELOW_PANEL, "pad": 2},
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1 + (top - LEGEND) / inner,
            "yanchor": "bottom",
        },
        "shapes": [],
        "annotations": [],
    }
    traces, listed, count, upper = [], set(), 0, inner
    for row, height in zip(rows, heights, strict=True):
        step = (1 + BETWEEN_COLUMNS) / len(row)
        for column, panel in enumerate(row):
            count += 1
            n = str(count) if count > 1 else ""
            across = [column * step, min((column + 1) * step - BETWEEN_COLUMNS, 1)]
            down = [(upper - height) / inner, upper / inner]
            layout[f"xaxis{n}"] = panel.x | {"domain": across, "anchor": f"y{n}"}
            layout[f"yaxis{n}"] = panel.y | {"domain": down, "anchor": f"x{n}"}
            _decorate(layout, panel, f"x{n}", f"y{n}")
            for trace in panel.traces:
                shown = "legendgroup" in trace and trace.get("showlegend", True)
                shown = shown and trace["name"] not in listed
                listed |= {trace["name"]} if shown else set()
                traces.append(trace | {"xaxis": f"x{n}", "yaxis": f"y{n}", "showlegend": shown})
        upper -= height + BELOW_PANEL + BETWEEN_ROWS
    # Streamlit hands Plotly each figure twice. This spares it a second look at the data.
    layout["datarevision"] = digest(*(np.asarray(trace[xy]) for trace in traces for xy in "xy"))
    return go.Figure(traces, layout, _validate=False)  # the tests validate them instead


def _decorate(layout: Spec, panel: Panel, x: str, y: str) -> None:
    within = {"xref": x, "yref": f"{y} domain"}
    if panel.marked is not None:
        ends = {"x0": panel.marked, "x1": panel.marked, "y0": 0, "y1": 1}
        layout["shapes"].append({"type": "line", "line": GUIDE} | within | ends)
    above = {"xref": f"{x} domain", "x": 0.5, "y": 1, "yanchor": "bottom"}
    title = [above | {"text": f"<b>{panel.title}</b>"}] if panel.title else []
    layout["annotations"] += [within | {"showarrow": False} | note for note in panel.notes + title]
