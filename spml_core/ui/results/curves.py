"""The Curves section, which lays the curves of the chosen cells over each other."""

from collections.abc import Sequence
from dataclasses import replace
from html import escape

import streamlit as st

from spml_core.pipeline.runs.records import Place
from spml_core.studies.results import curves, per_class
from spml_core.studies.results.curves import POOLED, Overlay
from spml_core.studies.results.figures import first_row
from spml_core.studies.results.table import ResultTable
from spml_core.style import colour
from spml_core.text import escape_markdown
from spml_core.ui import tiles, url, widgets
from spml_core.ui.results import choosing

KEY = "picker"


def show(table: ResultTable) -> None:
    for act, places in tiles.clicks(KEY, again=True):
        kept = [place for place in chosen_cells(table) if place not in places]
        url.put("cells", list(map(":".join, kept + places * (act == "pick"))))
    chosen = list(map(":".join, chosen_cells(table)))
    # The picker widens with the biases, from six up to ten. With more, it scrolls.
    left, right = st.columns([min(max(table.cells["column"].nunique(), 6), 10), 10], gap="medium")
    picker = left.container()
    with left:
        class_name = choose_class(table)
        offered = sorted(map(int, table.frame["seed"].unique()))
        seeds = url.multiselect("Seeds", "seeds", offered, [], placeholder="All")
    found = curves.of_cells(table, chosen_cells(table), class_name, seeds)
    pens, biases = curves.pens(found), dict(table.cells[["column", "bias"]].to_numpy())
    shown = [
        replace(
            tile,
            detail="",
            spread="",
            picked=(picked := f"{tile.row}:{tile.column}" in chosen),
            act="drop" if picked else "pick",
            colour=pens.get(f"{tile.row} on {tile.column}", [colour(biases[tile.column])])[0],
        )
        for tile in choosing.cell_tiles(table.cells, table.measure)
    ]
    with picker:
        hint = "Test mAP. Click a cell, a row or a column to show or hide its curves."
        tiles.draw(KEY, "picker", *choosing.heads(table.cells, table), shown, hint=hint)
    notes = [note for note in found.notes if note != table.scoring_note]
    if (found.points.groupby("curve")["seed"].nunique() > 1).any():
        notes.append(
            "A line is the mean over seeds, in a band from the lowest to the highest. "
            "Where only some seeds have a value, they are thin lines."
        )
    if class_name and "loss" in found.kinds():
        notes.append("The curves by epoch are for all classes.")
    left.caption(escape_markdown(" ".join(notes)))
    with right:
        draw(found, "curves", list(curves.AXES))
        if not chosen:
            st.info("Click a cell to see its curves.")


def chosen_cells(table: ResultTable) -> list[Place]:
    """Return the cells that the URL names, or the first row if it names none that exist.

    They are in the table's order, so that each curve keeps its dash pattern.
    """
    wanted = url.items("cells", list(map(":".join, first_row(table))))
    known = [place for place in table.places() if ":".join(place) in wanted]
    return first_row(table) if wanted and not known else known


def choose_class(table: ResultTable) -> str | None:
    positives = zip(
        table.store.dataset.classes, per_class.positives_in_test(table.store), strict=True
    )
    names = sorted(name for name, count in positives if count)
    name = url.select("Class", "curve_class", ["", *names], format_func=lambda n: n or POOLED)
    return name or None


def draw(overlay: Overlay, key: str, kinds: Sequence[str], height: int = 250) -> None:
    """Draw the figures in pairs, under one shared legend."""
    kinds = [kind for kind in kinds if kind in overlay.kinds()]
    if not kinds:
        return
    keys = "".join(_key(name, *pen) for name, pen in curves.pens(overlay).items())
    st.html(f'<div class="curve-legend">{keys}</div>')
    for start in range(0, len(kinds), 2):
        for column, kind in zip(st.columns(min(len(kinds), 2)), kinds[start:], strict=False):
            with column:
                figure = curves.draw(overlay, kind, legend=False, height=height)
                widgets.chart(figure, f"{key}-{kind}")


def _key(name: str, ink: str, dashes: str) -> str:
    stops, at = [], 0
    for place, length in enumerate(map(int, (dashes or "1").split(","))):
        stops.append(f"{'transparent' if place % 2 else ink} {at}px {at + length}px")
        at += length
    line = f"background: repeating-linear-gradient(90deg, {', '.join(stops)})"
    return f'<span><i style="{line}"></i>{escape(name)}</span>'
