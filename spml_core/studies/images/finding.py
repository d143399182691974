"""The finding that the Overview shows. Its method and commands are in docs/results.md."""

import plotly.graph_objects as go

from spml_core.style import colour, finish

IMAGES = 6554
TEST_MAP = {  # of `an` on resnet50 features, the mean of three seeds
    "full": ("Every label", 63.5),
    "uniform": ("One, at random (uniform)", 57.7),
    "location": ("One, the central (location)", 57.4),
    "size": ("One, the big (size)", 53.5),
    "fitted": ("One, as captions do (fitted)", 47.0),
}


def cost(bias: str) -> float:
    return TEST_MAP["full"][1] - TEST_MAP[bias][1]


def figure() -> go.Figure:
    names, scores = zip(*TEST_MAP.values(), strict=True)
    bars = go.Bar(x=scores, y=names, orientation="h", texttemplate="%{x:.1f}", hoverinfo="skip")
    bars.update(marker_color=[colour(bias) for bias in TEST_MAP], textfont_color="white")
    figure = finish(go.Figure(bars), height=135).update_layout(margin={"t": 0, "b": 0})
    figure.update_xaxes(visible=False, fixedrange=True)
    return figure.update_yaxes(autorange="reversed", fixedrange=True, tickfont_size=13)
