"""Which classes each bias starves."""

import pandas as pd
import streamlit as st

from spml_core.studies.labels import figures as plots
from spml_core.studies.labels import survival
from spml_core.studies.style import shortened
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, url, widgets

MOST_NAMED = 5  # classes on a bias's card
_NUMBER = st.column_config.NumberColumn
_COLUMNS = {
    "bias": "Bias",
    "class": "Class",
    "positives": _NUMBER("Positives", help="Images that contain the class."),
    "expected_labels": _NUMBER("Expected labels", format="%.1f"),
    "expected_share": _NUMBER("Expected share", format="percent"),
    "median_area": _NUMBER("Median size", format="percent", help="Box area over image area."),
    "label_sets": None,
    "drawn_labels": _NUMBER("Drawn labels", format="%.1f", help="The mean over the seeds."),
    "drawn_share": _NUMBER("Drawn share", format="percent"),
    "fewest_drawn": _NUMBER("Fewest drawn", format="%d", help="Under the worst seed."),
}


def cards(found: survival.Starvation, few: int, split: str) -> None:
    """For each bias, the classes that it leaves with few labels or none."""
    starved = found.starved(few)
    with st.container(horizontal=True):
        for bias in found.classes["bias"].unique():
            with st.container(border=True, gap=None, width=238, height="stretch"):
                _card(bias, starved[starved["bias"] == bias], split)


def _card(bias: str, starved: pd.DataFrame, split: str) -> None:
    count = counted(len(starved), "class", "classes") if len(starved) else "no class"
    st.markdown(f"**{escape_markdown(bias)}** starves {count}")
    for _, row in starved[:MOST_NAMED].iterrows():
        name = escape_markdown(shortened(row["class"], 16))
        text = f"{name}: {row['labels']:,.0f} of {row['positives']:,} labels"
        context.link("images", text, "image", **{"class": row["class"], "split": split})
    if len(starved) > MOST_NAMED:
        with st.popover(f"and {len(starved) - MOST_NAMED:,} more", type="tertiary"):
            st.text(", ".join(starved["class"][MOST_NAMED:]))


def chart(table: pd.DataFrame, split: str) -> None:
    total = table["class"].nunique()
    place = st.container()
    most = total
    with st.container(horizontal=True, vertical_alignment="center"):
        if total > 20:
            sizes = sorted({min(size, total) for size in (20, 40, 80)})
            label = f"The {{}} hardest hit of {total:,}".format
            most = url.select(
                "Classes shown",
                "shown",
                sizes,
                format_func=label,
                label_visibility="collapsed",
                width=240,
            )
        st.caption("Bars are expected shares, dots the drawn ones. Click one to see its images.")
    classes = survival.hardest_hit(table, most)
    with place:
        figure = plots.survival(table, classes)
        event = widgets.chart(figure, "survival", on_select="rerun", selection_mode="points")
    for point in event.selection.points:
        context.go_to("images", **{"class": classes[round(point["x"])], "split": split})


def by_class(table: pd.DataFrame, split: str) -> None:
    st.subheader("Every class", anchor=False)
    table = table.sort_values("expected_share").dropna(axis=1, how="all")
    event = widgets.table(
        table,
        "survival",
        column_config=_COLUMNS,
        placeholder="–",
        on_select="rerun",
        selection_mode="single-cell",
    )
    for row, column in event.selection.cells:
        if column == "class":
            context.go_to("images", **{"class": table["class"].iloc[row], "split": split})
