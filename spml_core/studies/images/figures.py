"""One photograph with its boxes, and its classes' probabilities."""

from typing import Any

import pandas as pd
import plotly.graph_objects as go
from PIL import Image

from spml_core.studies.images.thumbnails import BLANK, Size, class_colours, data_uri, frame
from spml_core.studies.style import colour, translucent
from spml_core.text import escape_plotly

MOST_CLASSES = 14
PANEL = 1.1  # the width of a bias's panel, in which a certain class's bar has length 1


def photograph(
    photo: Image.Image | None, size: Size, boxes: pd.DataFrame, height: int
) -> go.Figure:
    """The photograph at its declared size."""
    wide, high = frame(photo, size, boxes)
    colours = class_colours(boxes)
    # Small boxes go on top, where they can be hovered over.
    largest_first = boxes.sort_values("area", ascending=False)
    traces = [_box(box, colours[box["class"]], wide * high) for _, box in largest_first.iterrows()]
    if min(size) > 0:
        marker = {"symbol": "cross", "size": 14, "color": "white", "line": {"width": 1.5}}
        centre = {"x": [wide / 2], "y": [high / 2], "text": "Image centre", "hoverinfo": "text"}
        traces.append(centre | {"mode": "markers", "marker": marker})
    tags = [
        {"x": box["x"], "y": box["y"], "xanchor": "left", "yanchor": "top", "showarrow": False}
        | {"text": escape_plotly(box["class"]), "font": {"color": "white", "size": 12}}
        | {"bgcolor": colours[box["class"]], "borderpad": 0, "opacity": 0.85}
        | ({"yanchor": "bottom"} if box["y"] > 0.06 * high else {})
        | ({"x": box["x"] + box["w"], "xanchor": "right"} if box["x"] > 0.85 * wide else {})
        for _, box in largest_first.drop_duplicates("class").iterrows()
    ]
    if photo is None:
        place = {"x": wide / 2, "y": 0, "yanchor": "top", "showarrow": False}
        tags.append(place | {"text": "No photograph", "font": {"color": "#555A63"}})
    background = photo or Image.new("RGB", (1, 1), BLANK)
    axis = {"visible": False, "constrain": "domain"}
    layout = {
        "images": [
            {"source": data_uri(background), "xref": "x", "yref": "y", "x": 0, "y": 0}
            | {"sizex": wide, "sizey": high, "sizing": "stretch", "layer": "below"}
        ],
        "annotations": tags,
        "xaxis": axis | {"range": [0, wide]},
        "yaxis": axis | {"range": [high, 0], "scaleanchor": "x", "constraintoward": "top"},
        "margin": dict.fromkeys("lrtb", 0),
        "height": height,
        "showlegend": False,
        "hovermode": "closest",
    }
    return go.Figure(traces, layout)


def _box(box: "pd.Series[Any]", hue: str, image_area: float) -> dict[str, Any]:
    left, top, right, bottom = box["x"], box["y"], box["x"] + box["w"], box["y"] + box["h"]
    lines = [
        f"<b>{escape_plotly(box['class'])}</b>",
        f"Area: {box['area']:,.0f} px² ({box['area'] / image_area:.1%} of the image)",
    ]
    return {
        "x": [left, right, right, left, left],
        "y": [top, top, bottom, bottom, top],
        "mode": "lines",
        "line": {"color": hue, "width": 2},
        "fill": "toself",
        "fillcolor": translucent(hue, 0.06),
        "hoveron": "fills",
        "hoverinfo": "text",
        "text": "<br>".join(lines),
    }


def probabilities(table: pd.DataFrame, height: int = 280) -> go.Figure:
    """A panel of bars for each bias (the columns) over the likeliest classes (the rows)."""
    table = table.loc[table.mean(axis=1).nlargest(MOST_CLASSES).index]
    cells = [
        (panel, str(bias), name, share)
        for panel, (bias, shares) in enumerate(table.items())
        for name, share in shares.items()
    ]
    # One trace whose bars start at their panel's edge is much quicker than a subplot each.
    bars = go.Bar(
        base=[panel * PANEL for panel, _, _, _ in cells],
        x=[share for _, _, _, share in cells],
        y=[escape_plotly(str(name)) for _, _, name, _ in cells],
        orientation="h",
        marker={"color": [colour(bias) for _, bias, _, _ in cells]},
        text=[f"{share:.0%}" for _, _, _, share in cells],
        textposition=["inside" if share > 0.55 else "outside" for _, _, _, share in cells],
        insidetextfont={"color": "white"},
        textangle=0,
        constraintext="none",
        cliponaxis=False,
        hovertext=[escape_plotly(f"{name}, {bias}: {share:.1%}") for _, bias, name, share in cells],
        hoverinfo="text",
    )
    axis = {"fixedrange": True, "automargin": True, "showgrid": False, "zeroline": False}
    panels = {
        "side": "top",
        "range": [0, len(table.columns) * PANEL],
        "tickvals": [panel * PANEL + 0.4 for panel in range(len(table.columns))],
        "ticktext": [escape_plotly(bias).replace("-", "-<br>", 1) for bias in table.columns],
        "tickfont": {"size": 13},
    }
    layout = {
        "xaxis": axis | panels,
        "yaxis": axis | {"type": "category", "autorange": "reversed", "tickfont": {"size": 13}},
        "margin": {"l": 10, "r": 10, "t": 30, "b": 0},
        "barmode": "overlay",
        "bargap": 0.3,
        "height": height,
    }
    return go.Figure(bars, layout)
