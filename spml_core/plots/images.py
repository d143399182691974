"""One photograph with its boxes, and its classes' probabilities."""

from collections import Counter
from typing import Any

import pandas as pd
import plotly.graph_objects as go
from PIL import Image

from spml_core.plots.style import colour, finish, translucent
from spml_core.plots.thumbnails import BLANK, Size, class_colours, data_uri, frame
from spml_core.text import escape_plotly

MOST_CLASSES = 14


def photograph(
    photo: Image.Image | None, size: Size, boxes: pd.DataFrame, height: int = 390
) -> go.Figure:
    """The photograph at its declared size. `boxes` is as `lab.images.boxes` gives it."""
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
    if pd.notna(box["distance"]):
        lines.append(f"Distance from the centre: {box['distance']:,.0f} px")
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


def probabilities(table: pd.DataFrame, drawn: pd.DataFrame, height: int = 290) -> go.Figure:
    """A panel of bars for each bias (the columns) over the likeliest classes (the rows).

    A dot follows a bar for each row of `drawn` with that bias and class.
    """
    table = table.loc[table.mean(axis=1).nlargest(MOST_CLASSES).index]
    names = [escape_plotly(name) for name in table.index]
    draws = Counter(zip(drawn["bias"], drawn["class"], strict=True))
    traces, axes, width = [], {}, 1 / len(table.columns)
    for number, bias in enumerate(table.columns, start=1):
        shares = table[bias]
        traces.append(
            go.Bar(
                x=shares,
                y=names,
                xaxis=f"x{number}",
                orientation="h",
                marker_color=colour(bias),
                text=[_percent(shares[name], draws[bias, name]) for name in table.index],
                textposition=["inside" if share > 0.55 else "outside" for share in shares],
                insidetextfont_color="white",
                textangle=0,
                constraintext="none",
                cliponaxis=False,
                name=escape_plotly(bias),
                hovertemplate="%{y}: %{x:.1%}",
            )
        )
        axes[f"xaxis{number}"] = {
            "domain": [(number - 1) * width, (number - 0.08) * width],
            "range": [0, 1],
            "side": "top",
            "title": {"text": escape_plotly(bias).replace("-", "-<br>", 1), "standoff": 4},
            "showticklabels": False,
            "fixedrange": True,
        }
    figure = finish(go.Figure(traces), height=height)
    classes = {"type": "category", "autorange": "reversed", "fixedrange": True}
    return figure.update_layout(axes, yaxis=classes, showlegend=False, bargap=0.3)


def _percent(share: float, draws: int) -> str:
    percent = "&lt;1%" if 0 < share < 0.005 else f"{share:.0%}"
    dots = "•" * draws if draws <= 3 else f"•×{draws}"
    return f"{percent} {dots}".strip()
