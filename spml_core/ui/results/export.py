"""The Export section: the table as the user arranges it, its figures, and the report."""

from functools import partial
from typing import Any

import streamlit as st

from spml_core.studies.results import figures
from spml_core.studies.results.curves import AXES, BY_EPOCH
from spml_core.studies.results.export import cell_texts, format_table, table_commands
from spml_core.studies.results.report import render
from spml_core.studies.results.table import ResultTable
from spml_core.text import escape_markdown
from spml_core.ui import url, widgets
from spml_core.ui.results import curves
from spml_core.ui.results.choosing import choose_measure, choose_pair

_FILES = {"latex": ("LaTeX", "tex"), "markdown": ("Markdown", "md"), "csv": ("CSV", "csv")}


def show(table: ResultTable) -> None:
    left, right = st.columns([2, 3], gap="medium")
    with left:
        measured, (rows, names) = choose_measure(table), _arrangement(table)
    if not rows:
        right.info("Every row is hidden. Tick one.")
        return
    shown = measured.arranged(rows, names)
    with right:
        _downloads(shown)
    _figure(table, shown)
    _texts(shown)


def _downloads(table: ResultTable) -> None:
    name = table.store.name
    texts = cell_texts(table).map(escape_markdown).rename(columns=escape_markdown)
    st.table(texts, hide_index=True)
    st.caption(escape_markdown(f"{table.caption} The number of seeds is in brackets."))
    with st.container(horizontal=True, gap="xsmall"):
        for format, (label, suffix) in _FILES.items():
            text = partial(format_table, table, format)
            kind = "primary" if format == "latex" else "secondary"
            widgets.download(label, text, f"{name}-table.{suffix}", type=kind)
        widgets.download(
            "HTML report",
            lambda: render(table.store),
            f"{name}-report.html",
            help="Every table of this dataset with its charts, settings and versions.",
        )


def _arrangement(table: ResultTable) -> tuple[list[str], dict[str, str]]:
    """Draw the controls of the rows. Return the visible rows in order, and their new names."""
    own = table.rows()
    order = list(dict.fromkeys([*(row for row in url.items("rows") if row in own), *own]))
    hidden, names = url.items("hidden"), {}

    def lift(place: int) -> None:
        moved = [*order[: place - 1], order[place], order[place - 1], *order[place + 1 :]]
        url.put("rows", moved)

    def flip(row: str) -> None:
        url.put("hidden", sorted({*hidden} ^ {row}))

    with st.container(gap="xsmall"):
        st.caption("Rename, hide or move the rows.")
        for place, row in enumerate(order):
            label = escape_markdown(row)
            with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
                st.session_state[f"shown-{row}"] = row not in hidden
                bare: dict[str, Any] = {"label_visibility": "collapsed"}
                st.checkbox(
                    f"Show {label}", key=f"shown-{row}", on_change=flip, args=(row,), **bare
                )
                name = url.text(f"New name for {label}", f"name.{row}", row, **bare)
                names[row] = name * (name != row)
                st.button(
                    ":material/arrow_upward:",
                    key=f"lift-{row}",
                    help="Move up",
                    type="tertiary",
                    disabled=not place,
                    on_click=lift,
                    args=(place,),
                )
    return [row for row in order if row not in hidden], names


def _texts(table: ResultTable) -> None:
    st.markdown("**The commands that repeat it.** Runs that are stored are not trained again.")
    st.code("\n".join(table_commands(table)), "bash", wrap_lines=True)
    for format in ("latex", "markdown"):
        opened = st.expander(f"{_FILES[format][0]} to copy", key=format, on_change="rerun")
        if opened.open:
            opened.code(format_table(table, format), format, wrap_lines=True)


def _figure(table: ResultTable, shown: ResultTable) -> None:
    """Draw one figure of the arranged table. Curves use the cells that are chosen under Curves."""
    st.subheader("Figures", anchor=False)
    class_name, places = None, []
    with st.container(horizontal=True, vertical_alignment="bottom"):
        kinds = figures.KINDS
        kind = url.select("Figure", "figure", list(kinds), format_func=kinds.get, width=280)
        if kind in AXES and kind not in BY_EPOCH:
            with st.container(width=220):
                class_name = curves.choose_class(table)
        data = {"figure": ".st-key-paper-figure", "name": f"{table.store.name}-{kind}"}
        with st.container(width=150):
            widgets.component("save_figure", key="save-figure", data=data)
    if kind in AXES:
        places = curves.chosen_cells(table)
        st.caption("Of the cells that are chosen under Curves.")
    elif kind in ("gaps", *figures.OF_CLASSES):
        places = list(choose_pair(table, "against"))
    renamed = [(shown.renamed.get(row, row), column) for row, column in places]
    cells = [place for place in renamed if place in shown.places()]
    with widgets.messages():
        figure = figures.draw(shown, kind, cells, class_name, ())
        widgets.chart(figure, "paper-figure", theme=None, width=820)
