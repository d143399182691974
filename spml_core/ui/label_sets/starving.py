"""Which classes each bias starves, and in which images."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import streamlit as st

from spml_core.api.base import BiasSettings
from spml_core.pipeline.labels.survival import Starvation, about
from spml_core.studies.images.gallery import Selection
from spml_core.style import colour, percent
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, url, widgets
from spml_core.ui.images import pictures
from spml_core.ui.images.bars import Cell, Column, Row, bars

Line = Mapping[Hashable, Any]  # one class under one bias
EXAMPLES = 6
_BIAS_KEYS = ("biases", "frequencies", "size_exponent", "distance_exponent")  # shared with Images
_NUMBER = st.column_config.NumberColumn
_COLUMNS = {
    "bias": "Bias",
    "class": "Class",
    "positives": _NUMBER("Images", help="Those that contain the class."),
    "expected_labels": _NUMBER("Expected labels", format="%.1f"),
    "expected_share": _NUMBER("Expected share", format="percent"),
    "median_area": _NUMBER("Median size", format="percent", help="Box area over image area."),
    "unbiased_labels": _NUMBER("Without a bias", format="%.1f", help="Under uniform."),
    "label_sets": None,
    "drawn_labels": _NUMBER("Drawn labels", format="%.1f", help="The mean over the seeds."),
    "drawn_share": _NUMBER("Drawn share", format="percent"),
    "fewest_drawn": _NUMBER("Fewest drawn", format="%d", help="Under the worst seed."),
}


def show(found: Starvation, few: int, settings: BiasSettings) -> None:
    table, starved = found.classes, found.starved(few)
    names, worst = list(table["bias"].unique()), found.hardest_hit(few)
    if worst is None:
        st.info("No image is fully labelled, so there is no telling what a bias leaves out.")
        context.link("datasets", "Add a dataset that has full labels", "folder_open")
        return
    if found.on_pilot:
        st.info(
            "The training images' full labels are unknown. So biases are counted on the fully "
            "labelled images, and the totals behind your own labels are estimated from those."
        )
    st.markdown(escape_markdown(found.describe(few)))
    name = url.one_of("class", table["class"].tolist(), worst["class"])
    bias = url.one_of("column", names, worst["bias"])
    counts = starved["bias"].value_counts()
    notes = {each: f"starves {counts.get(each, 0)}" for each in names} | {"uniform": "no bias"}
    columns = [Column(each, notes[each], colour(each)) for each in names]
    rows: dict[str, list[Cell]] = {}
    for index, line in zip(table.index, table.to_dict("records"), strict=True):
        cell = Cell(line["expected_share"], None, _kept(line), index in starved.index)
        rows.setdefault(line["class"], []).append(cell)
    images = table.groupby("class")["positives"].max()
    st.caption(
        "A bar is the share of a class's images in which it gets named; click one to see them. "
        f"A boxed figure marks a **starved** class: it is left with under {few:,} labels, and "
        "under half of what it gets without a bias."
    )
    left, right = st.columns([8, 5], gap="medium")
    with left:
        first = Column("Class", "and its images")
        lines = [Row(each, int(images[each]), cells) for each, cells in rows.items()]
        bars(first, columns, lines, name, sort=names.index(worst["bias"]))
        context.link("results", "Next: what does that cost a model?")
    with right:
        line = table[(table["class"] == name) & (table["bias"] == bias)].to_dict("records")[0]
        _examples(line, None if found.on_pilot else "train", settings)


def by_class(table: pd.DataFrame) -> None:
    with st.expander("Every class, as a table", icon=":material/table:"):
        table = table.sort_values("expected_share").dropna(axis=1, how="all")
        widgets.table(table, "survival", column_config=_COLUMNS, placeholder="–")


def _kept(line: Line) -> str:
    if not line["positives"]:
        return "No counted image contains it."
    text = f"It would be named in {about(line['expected_labels'])} of its "
    text += f"{counted(line['positives'], 'image')}."
    if line["label_sets"]:
        text += f" The fewest that a label set drew is {line['fewest_drawn']:,.0f}."
    return text


def _examples(line: Line, split: str | None, settings: BiasSettings) -> None:
    name, bias, lab = line["class"], line["bias"], context.lab()
    st.markdown(f"**{escape_markdown(name)}** under **{escape_markdown(bias)}**  \n{_kept(line)}")
    gallery = lab.images(context.store().name, Selection(name, split, order="file"), **settings)
    chances = gallery.spread(name, bias, EXAMPLES)
    shots = [
        replace(shot, marked=name, note="" if chance is None else f"{percent(chance)} chance")
        for shot, chance in zip(
            lab.shots(gallery.store.name, list(chances)), chances.values(), strict=True
        )
    ]
    link = {"class": name, "split": split or "", "bias": bias}
    if gallery.bias(bias):  # imported labels have no chances for Images to show
        link |= {key: st.query_params[key] for key in _BIAS_KEYS if key in st.query_params}
    if (place := pictures.gallery(shots, "examples", height=100)) is not None:
        pictures.open_image(shots[place].row, **link)
    if shots:
        context.link("images", f"Browse its {counted(len(gallery.rows), 'image')}", "image", **link)
