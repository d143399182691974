"""What the Images page says about the chosen image."""

import html
from collections.abc import Sequence

import pandas as pd
import streamlit as st

from spml_core.studies.images import figures as plots
from spml_core.studies.images.picture import Picture, Rows
from spml_core.text import escape_markdown
from spml_core.ui import context, widgets
from spml_core.ui.images.choosing import SPLITS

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


def identity(picture: Picture) -> None:
    facts = [f"Id {picture.id}", picture.file_name]
    facts += ["{:.0f} × {:.0f} px".format(*picture.size)] if min(picture.size) else []
    st.caption(escape_markdown(" · ".join([*facts, SPLITS[picture.split]])))


def probabilities(picture: Picture, names: Sequence[str]) -> None:
    if picture.labels["unknown"]:
        st.info("Some labels of this image are unknown. Fully labelled images show probabilities.")
    elif not picture.labels["present"]:
        st.info("This image has no objects, so there is nothing to name. It belongs to no split.")
    elif names:
        st.markdown("**The chance that each class is the one named**")
        table = pd.DataFrame(picture.probabilities)[list(names)]
        widgets.chart(plots.probabilities(table), "probabilities")


def captions(picture: Picture, simulated: bool) -> None:
    if picture.captions:
        st.markdown("**Simulated captions**" if simulated else "**Captions**")
        st.html("<br>".join(_marked(**caption) for caption in picture.captions))


def numbers(picture: Picture, names: Sequence[str]) -> None:
    chances = {f"P({name})": picture.probabilities[name] for name in names}
    if not (table := pd.DataFrame(picture.cues | chances)).empty:
        st.subheader("The numbers behind the probabilities", anchor=False)
        columns = _COLUMNS | {name: _NUMBER(format="percent") for name in chances}
        widgets.table(table.reset_index(names="class"), "probabilities", column_config=columns)


def draws(picture: Picture) -> None:
    st.subheader("What each stored label set drew", anchor=False)
    if not picture.drawn:
        context.link("label_sets", "None names a class in this image. Generate label sets")
        return
    if picture.split != "train":
        st.caption("Outside training, draws serve only exports and single-positive validation.")
    widgets.table(pd.DataFrame(picture.drawn).rename(columns=str.capitalize), "drawn")


def _marked(text: str, mentions: Rows) -> str:
    parts, done = [], 0
    for mention in mentions:
        before, words = text[done : mention["start"]], text[mention["start"] : mention["stop"]]
        parts += [html.escape(before), f"<mark>{html.escape(words)}</mark>"]
        done = mention["stop"]
    return "".join(parts) + html.escape(text[done:])
