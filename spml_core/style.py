"""The shared look of all charts. Colours are colour-blind safe, and legible on both themes."""

import zlib
from collections.abc import Iterable

import plotly.graph_objects as go

from spml_core.text import escape_plotly

# Okabe and Ito's palette, then some of Paul Tol's.
BLUE, VERMILION, GREEN, PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, GREY = "#E69F00", "#56B4E9", "#8A8F98"
PURPLE, OLIVE, TEAL, ROSE, INDIGO = "#AA4499", "#999933", "#44AA99", "#CC6677", "#7B68D9"
SLATE, BROWN, MAGENTA = "#6B8E9F", "#A6761D", "#EE3377"  # for models alone
PALETTE = (BLUE, VERMILION, GREEN, PINK, ORANGE, SKY, PURPLE, OLIVE, TEAL, ROSE, INDIGO)

_COLOURS = {
    "full": GREY,
    "uniform": BLUE,
    "size": VERMILION,
    "location": GREEN,
    "semantic": PINK,
    "size-mask": ORANGE,
    "location-per-box": TEAL,
    "fitted": INDIGO,
    "caption": OLIVE,
    "custom": SKY,
    "an": SKY,
    "an-ls": ORANGE,
    "role": PURPLE,
    "em": TEAL,
    "wan": OLIVE,
    "epr": ROSE,
    "hill": INDIGO,
    "asl": BLUE,
    "ll-r": VERMILION,
    "ll-ct": GREEN,
    "regions": BROWN,
    "regions-names": MAGENTA,
    "names": SLATE,
}


def colour(name: str) -> str:
    """Return the colour that a bias, a loss or a model has everywhere."""
    return _COLOURS.get(name) or PALETTE[zlib.crc32(name.encode()) % len(PALETTE)]


def translucent(hex_colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(hex_colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"


def percent(share: float) -> str:
    """Format a share, without rounding it to 0% or 100% unless it is exactly that."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"


def shortened(name: str, longest: int = 20) -> str:
    """Cut the middle out of a long class name, to leave room for its bar or its number."""
    return name if len(name) <= longest else f"{name[: longest - 7]}…{name[-6:]}"


def class_axis(figure: go.Figure, names: Iterable[str]) -> None:
    """Label the x axis with shortened class names. The bars' x values are the escaped names."""
    ticks = {escape_plotly(name): escape_plotly(shortened(name)) for name in names}
    figure.update_xaxes(type="category", tickangle=-40, labelalias=ticks)


def finish(figure: go.Figure, *, x: str = "", y: str = "", height: int = 340) -> go.Figure:
    """Name the axes and apply the shared layout. Text and background follow the theme."""
    figure.update_layout(
        height=height,
        margin={"l": 10, "r": 10, "t": 30, "b": 10},
        legend={"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "title": None},
        xaxis={"title": x, "automargin": True},
        yaxis={"title": y, "automargin": True},
    )
    return figure
