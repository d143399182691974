"""The table for a paper, and the whole study as a report."""

import streamlit as st

from spml_core.report.html import render
from spml_core.studies.runs.results import Table
from spml_core.studies.runs.table_formats import FORMATS, grid
from spml_core.ui import widgets

_FILES = {"latex": ("LaTeX", "tex"), "markdown": ("Markdown", "md"), "csv": ("CSV", "csv")}


def show(table: Table) -> None:
    store = table.store
    texts = {name: FORMATS[name](table.cells, table.caption) for name in _FILES}
    with st.container(horizontal=True):
        widgets.download(
            "HTML report",
            lambda: render(store),
            f"{store.name}-report.html",
            type="primary",
            help="Every table of this dataset with its charts, settings and versions, in one file.",
        )
        for name, (label, suffix) in _FILES.items():
            widgets.download(label, texts[name], f"{store.name}-table.{suffix}")
    st.dataframe(grid(table.cells), hide_index=True)
    st.caption("Test mAP: mean ± standard deviation, with the number of seeds in brackets.")
    st.code(texts["latex"], "latex", wrap_lines=True)
    st.code(texts["markdown"], "markdown", wrap_lines=True)
