"""What is in a dataset."""

import pandas as pd
import plotly.graph_objects as go

from spml_core.style import BLUE, class_axis, finish
from spml_core.text import escape_plotly


def class_counts(counts: pd.DataFrame, most: int = 40) -> go.Figure:
    """From `datasets.class_counts`."""
    shown = counts.head(most)
    names = [escape_plotly(name) for name in shown["class"]]
    hover = {"hovertext": names, "hovertemplate": "%{hovertext}: %{y:,}<extra></extra>"}
    figure = go.Figure(go.Bar(x=names, y=shown["images"], marker_color=BLUE, **hover))
    class_axis(figure, shown["class"])
    which = f"The {most} commonest of {len(counts):,} classes" if len(counts) > most else "Class"
    return finish(figure, x=which, y="Images that contain it", height=320)
