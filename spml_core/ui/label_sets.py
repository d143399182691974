"""The parts of the Label sets page: what each bias leaves of a class, downloads and imports."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, count
from typing import Any

import pandas as pd
import streamlit as st

from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.labels.label_sets import FORMATS, export, import_label_set, remarks, title
from spml_core.pipeline.labels.survival import Starvation, about
from spml_core.studies.images import Selection, select
from spml_core.style import colour, percent
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, pictures, url, widgets
from spml_core.ui.pictures import Cell, Column, Row, bars
from spml_core.workspace.label_sets import LabelSet
from spml_core.workspace.store import Store


def downloads(store: Store) -> None:
    """Draw the controls that download a stored label set."""
    if not (found := {each.key: each for each in store.all(LabelSet)}):
        return
    # Numbered, since label sets from two versions of a file or a fit can read alike.
    names = {key: f"{n}. {title(found[key])}" for n, key in enumerate(found, 1)}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = url.select("Label set", "label_set", list(found), format_func=names.get, width=300)
        kind = url.select("Format", "format", list(FORMATS), format_func=FORMATS.get, width=360)
        stem = f"{store.name}-{title(found[key])}".replace(", seed ", "-seed")
        contents = partial(export, store, found[key], kind, "train")
        widgets.download("Download", contents, f"{stem}.{kind}")
    st.caption(escape_markdown(remarks(found[key])))


def import_form(store: Store, default_name: str, select: str) -> None:
    """Draw a form that imports a CSV as a label set, and puts its name in the URL as `select`."""
    taken = {each.bias for each in store.all(LabelSet)}
    numbered = (f"{default_name}-{number}" for number in count(2))
    free = next(name for name in chain([default_name], numbered) if name not in taken)
    with st.form("import-labels", border=False):
        file = st.file_uploader(
            "A CSV with one row for each image",
            help="Columns: image_id or file_name, and class.",
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = st.text_input("Name", free, width=200).strip()
            submitted = st.form_submit_button("Import", icon=":material/upload:")
    if submitted and file is None:
        st.warning("Choose a file first.")
    elif submitted and file is not None:
        with widgets.messages(), widgets.on_disk(file) as path:
            report = import_label_set(store, name, path)[1]
            widgets.leave_message("imports", f"Imported {file.name} as {name}.", *report)
            url.put(select, name)
            st.rerun()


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


def show(found: Starvation, few: int, options: BiasOptions) -> None:
    """Draw each class's share of labels under each bias, beside examples of the chosen class."""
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
    notes = {each: f"{counts.get(each, 0)} starved" for each in names} | {"uniform": "no bias"}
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
        _examples(line, None if found.on_pilot else "train", options)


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
        text += f" In the worst label set drawn, it is named in {line['fewest_drawn']:,.0f}."
    return text


def _examples(line: Line, split: str | None, options: BiasOptions) -> None:
    name, bias = line["class"], line["bias"]
    st.markdown(f"**{escape_markdown(name)}** under **{escape_markdown(bias)}**  \n{_kept(line)}")
    gallery = select(context.store(), Selection(name, split, order="file"), options)
    chances = gallery.examples(name, bias, EXAMPLES)
    shots = [
        replace(shot, marked=name, note="" if chance is None else f"{percent(chance)} chance")
        for shot, chance in zip(pictures.shots(list(chances)), chances.values(), strict=True)
    ]
    link = {"class": name, "split": split or "", "bias": bias}
    if gallery.bias(bias):  # imported labels have no chances for Images to show
        link |= {key: st.query_params[key] for key in _BIAS_KEYS if key in st.query_params}
    if (place := pictures.gallery(shots, "examples", height=100)) is not None:
        pictures.open_image(shots[place].row, **link)
    if shots:
        context.link("images", f"Browse its {counted(len(gallery.rows), 'image')}", "image", **link)
