"""Which classes suffer, why, and on which images."""

import pandas as pd
import plotly.graph_objects as go
import streamlit as st

from spml_core.studies.runs import figures as plots
from spml_core.studies.runs import per_class
from spml_core.studies.runs.observations import BASELINE
from spml_core.studies.runs.results import Table
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, url, widgets
from spml_core.ui.images.pictures import thumbnails
from spml_core.ui.results.choosing import choose_cell, choose_run
from spml_core.workspace.runs import Run

MOST_THUMBNAILS = 16


def show(table: Table) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        row, column = choose_cell(table)
        st.caption(
            "**AP** is one class's score; mAP is their mean. Click a class to see its misses."
        )
    runs, baseline = (
        table.cell(row, column),
        table.cell(row, BASELINE) if column != BASELINE else [],
    )
    classes = per_class.class_table(table.store, runs, baseline)
    causes = [c for c in ("kept_share", "median_area") if baseline and classes[c].notna().any()]
    for area, cause in zip(st.columns(2) if causes else [], causes, strict=False):
        with area:
            _clickable(plots.class_scatter(classes, cause, per_class.FEW_POSITIVES), cause, classes)
    if causes and (classes["test_positives"] < per_class.FEW_POSITIVES).any():
        st.caption(f"Grey classes have fewer than {per_class.FEW_POSITIVES} test positives.")
    if causes and len(classes) > plots.MOST_POINTS:
        st.caption(f"The points are the {plots.MOST_POINTS} classes with the most test positives.")
    if not baseline:
        st.caption("For the change, choose a bias other than uniform, and train uniform too.")
        _clickable(plots.class_bars(classes), "bars", classes)
    _missed(table, runs, classes)
    if baseline:
        _clickable(plots.class_bars(classes), "bars", classes)
    if warning := per_class.scarcity_warning(table.store):
        st.warning(escape_markdown(warning), icon=":material/warning:")
    number, share = st.column_config.NumberColumn, "percent"
    widgets.table(
        classes,
        "classes",
        column_config={
            "class": "Class",
            "test_positives": "Test positives",
            "ap": number("AP", format="%.1f"),
            "uniform_ap": number("AP under uniform", format="%.1f"),
            "change": number("Change", format="%+.1f"),
            "kept_share": number("Labels that survive", format=share),
            "median_area": number("Median size", format=share),
        },
    )


def _clickable(figure: go.Figure, key: str, classes: pd.DataFrame) -> None:
    def choose() -> None:
        for point in st.session_state[key].selection.points[:1]:
            url.put("class", classes["class"][point["customdata"][0]])

    widgets.chart(figure, key, on_select=choose, selection_mode="points")


def _missed(table: Table, runs: list[Run], classes: pd.DataFrame) -> None:
    positives = classes[classes["test_positives"] > 0].set_index("class")["test_positives"]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = url.select("Missed test images of", "class", list(positives.index), width=220)
        run = choose_run(runs)
        missed = per_class.missed_images(table.store, run, name)
        st.caption(
            f"{len(missed):,} of its {counted(positives[name], 'test image')} score under "
            f"{run.threshold:g}. The lowest come first; click one to open it."
        )
    with st.container(horizontal=True, gap="xsmall"):
        clicked = thumbnails(table.store, missed["row"].head(MOST_THUMBNAILS).tolist())
    if clicked is not None:
        context.go_to("images", **{"image": str(clicked), "class": name, "split": "test"})
