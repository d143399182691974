"""A cell's classes as pictures, from `per_class.class_table`."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from spml_core.studies.results.figures.of_table import BETTER, WORSE, escaped
from spml_core.studies.results.per_class import FEW_POSITIVES
from spml_core.style import GREY, finish, shortened
from spml_core.text import escape_plotly

MOST_POINTS = 300  # classes in a scatter
CAUSES = {
    "kept_share": "Training labels that survive (%)",
    "median_area": "Median object size (% of the image)",
}


def class_bars(classes: pd.DataFrame, against: str, most: int = 25) -> go.Figure:
    """The classes that change most, or else have the lowest AP."""
    value = "change" if classes["change"].notna().any() else "ap"
    scored = classes.dropna(subset=value)
    size = scored[value].abs() if value == "change" else -scored[value]
    shown = scored[size.rank(method="first", ascending=False) <= most]
    figure = go.Figure(
        go.Bar(
            x=shown[value],
            y=escaped(shown["class"]),
            orientation="h",
            marker_color=np.where(shown[value] < 0, WORSE, BETTER),
            **_class_hover(shown),
        )
    )
    ticks = {escape_plotly(name): escape_plotly(shortened(name, 28)) for name in shown["class"]}
    figure.update_yaxes(autorange="reversed", type="category", labelalias=ticks, dtick=1)
    which = "that change most" if value == "change" else "lowest"
    y = f"The {most} {which}, of {len(scored):,} classes" if len(scored) > most else ""
    x = _change(against) if value == "change" else "Test AP"
    return finish(figure, x=x, y=y, height=110 + 20 * len(shown))


def class_scatter(classes: pd.DataFrame, cause: str, against: str, lit: str = "") -> go.Figure:
    """AP change against one of CAUSES. Classes with few test positives are grey."""
    shown = classes.dropna(subset=["change", cause]).nlargest(MOST_POINTS, "test_positives")
    is_lit = shown["class"] == lit
    named = is_lit if is_lit.any() else shown["change"].abs().rank(ascending=False) <= 3
    tints = np.where(shown["change"] < 0, WORSE, BETTER)
    figure = go.Figure(
        go.Scatter(
            x=100 * shown[cause],
            y=shown["change"],
            mode="markers+text",
            text=np.where(named, escaped(shown["class"].map(shortened)), ""),
            textposition="top center",
            cliponaxis=False,
            marker={
                "size": np.where(is_lit, 18, 10),
                "opacity": 0.85,
                "color": np.where(shown["test_positives"] < FEW_POSITIVES, GREY, tints),
            },
            **_class_hover(shown),
        )
    )
    if cause == "median_area":
        figure.update_xaxes(type="log", tickvals=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100])
    return finish(figure, x=CAUSES[cause], y=_change(against), height=320)


def _change(against: str) -> str:
    return f"AP against {escape_plotly(against)}"


def _class_hover(shown: pd.DataFrame) -> dict[str, object]:
    """A clicked point's customdata is its class's index in the table."""
    return {
        "customdata": [[index] for index in shown.index],
        "hovertext": [
            f"<b>{escape_plotly(name)}</b><br>AP {ap:.1f}"
            + f" ({change:+z.1f})" * pd.notna(change)
            + f"<br>Test positives: {positives:,}"
            for name, ap, change, positives in shown[
                ["class", "ap", "change", "test_positives"]
            ].to_numpy()
        ],
        "hovertemplate": "%{hovertext}<extra></extra>",
    }
