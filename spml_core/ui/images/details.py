"""What the Images page says about the chosen image."""

import html
from collections.abc import Sequence

import pandas as pd
import streamlit as st

from spml_core.bias.vocabulary import Mention
from spml_core.studies.images import figures as plots
from spml_core.studies.images import picture
from spml_core.studies.labels.biases import Bias
from spml_core.text import escape_markdown
from spml_core.ui import context, widgets
from spml_core.ui.images.choosing import SPLITS
from spml_core.workspace.store import Store

_NUMBER = st.column_config.NumberColumn
_COLUMNS = {
    "class": "Class",
    "boxes": "Boxes",
    "area": _NUMBER("Area (px²)", format="%,.0f", help="A: the sum of w × h, which size follows."),
    "area_share": _NUMBER("Of the image", format="percent"),
    "mask_area": _NUMBER("Mask area (px²)", format="%,.0f", help="What size-mask follows."),
    "distance": _NUMBER(
        "Distance (px)",
        format="%.1f",
        help="D: the mean distance of the boxes from the centre. Location follows 1 / D.",
    ),
    "closeness": _NUMBER(
        "Σ 1 / distance", format="%.4f", help="Over the boxes: what location-per-box follows."
    ),
    "first_mentions": _NUMBER("First mentions", help="Captions that name this class first."),
}


def identity(store: Store, row: int) -> None:
    dataset = store.dataset
    width, height = dataset.sizes[row]
    facts = [f"Id {dataset.image_ids[row]}", dataset.file_names[row]]
    facts += [f"{width:.0f} × {height:.0f} px"] if width else []
    st.caption(escape_markdown(" · ".join([*facts, SPLITS[dataset.split_names[row]]])))


def probabilities(store: Store, row: int, shown: Sequence[Bias], drawn: pd.DataFrame) -> None:
    table = picture.probabilities(store, row, shown)
    if not store.dataset.labels.fully_labelled[row]:
        st.info("This image's full labels are unknown. The pilot's images show probabilities.")
    elif not store.dataset.labels.present[row].any():
        st.info("This image has no objects, so there is nothing to name. It belongs to no split.")
    elif not shown:
        st.info("Choose a bias below.")
    else:
        st.markdown(
            "**The chance that each class is the one named**",
            help="An annotator names one class, and the image's other classes go unlabelled. "
            "A dot marks each stored label set that drew the class.",
        )
        current = drawn[drawn["variant"].isin([bias.variant for bias in shown])]
        widgets.chart(plots.probabilities(table, current), "probabilities")
        if len(table) > plots.MOST_CLASSES:
            st.caption(f"The likeliest {plots.MOST_CLASSES} classes. The table below has them all.")


def captions(store: Store, row: int) -> None:
    if found := picture.captions(store, row):
        title = "Simulated captions" if store.dataset.synthetic else "Captions"
        st.markdown(f"**{title}**", help="Mentions of the image's classes are marked.")
        st.html("<br>".join(_marked(*caption, store.dataset.classes) for caption in found))


def numbers(store: Store, row: int, shown: Sequence[Bias]) -> None:
    if not store.dataset.labels.present[row].any():
        return
    st.subheader("The numbers behind the probabilities", anchor=False)
    chances = picture.probabilities(store, row, shown).rename(columns="P({})".format)
    table = picture.numbers(store, row, shown).join(chances).reset_index()
    percents = {name: _NUMBER(format="percent") for name in chances.columns}
    widgets.table(table, "probabilities", column_config=_COLUMNS | percents, placeholder="–")


def draws(store: Store, row: int, drawn: pd.DataFrame) -> None:
    st.subheader("What each stored label set drew", anchor=False)
    table = drawn.drop(columns="variant")
    if table.empty:
        st.caption("No stored label set names a class in this image.")
        context.link("label_sets", "Generate label sets")
        return
    if store.dataset.split_names[row] != "train":
        st.caption(
            "Outside training an image keeps its full labels. "
            "These draws serve exports and single-positive validation."
        )
    widgets.table(table.rename(columns=str.capitalize), "drawn", placeholder="–")


def _marked(text: str, mentions: Sequence[Mention], classes: Sequence[str]) -> str:
    parts, done = [], 0
    for mention in mentions:
        tint = "#E69F0077" if mention is mentions[0] else "#8A8F9833"
        parts += [
            html.escape(text[done : mention.start]),
            f'<mark title="{html.escape(classes[mention.label])}" '
            f'style="background: {tint}; color: inherit; border-radius: 3px">'
            f"{html.escape(text[mention.start : mention.stop])}</mark>",
        ]
        done = mention.stop
    first = f"first: {classes[mentions[0].label]}" if mentions else "names no class"
    return (
        "".join(parts)
        + f'{html.escape(text[done:])} <small style="opacity: 0.7">({html.escape(first)})</small>'
    )
