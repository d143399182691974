"""The viewer of the Images page. The browser steps by itself, and asks for images ahead."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import streamlit as st

from spml_core.arrays import digest
from spml_core.errors import UserError
from spml_core.pipeline.runs.explanations import HEAT_MAP_LIMITS
from spml_core.pipeline.thumbnails import FULL, Shot
from spml_core.studies.images import heat
from spml_core.studies.images.gallery import CUES, SPLITS, Gallery
from spml_core.studies.images.picture import Picture
from spml_core.style import colour
from spml_core.text import counted
from spml_core.ui import context, url, widgets
from spml_core.ui.bias_options import offers
from spml_core.ui.images import choosing, pictures

MOST_AT_ONCE = 12  # images in one answer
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


@dataclass(frozen=True)
class _View:
    """What stays the same while the user steps, so that the browser may keep its images."""

    gallery: Gallery
    biases: list[dict[str, Any]]
    runs: dict[str, str]  # whose heat maps are shown: titles by key
    key: str
    page: tuple[int, str | None]  # what the thumbnails show: their page, and its bias

    @property
    def element(self) -> str:
        return "heat-viewer" if self.runs else "viewer"


def show(gallery: Gallery, names: Sequence[str], runs: dict[str, str]) -> None:
    store = gallery.store
    shown = list(filter(None, map(gallery.bias, names)))
    descriptions = {offer.bias: offer.description for offer in offers()}
    biases = [card(bias.name, descriptions[bias.name]) | {"note": bias.note} for bias in shown]
    drawn = len(context.lab().label_sets(store.name))
    key = digest(store.id, gallery.rows, [bias.variant for bias in shown], drawn, list(runs))
    _viewer(_View(gallery, biases, runs, key, (choosing.page(gallery), choosing.bias(names))))


def card(bias: str, description: str) -> dict[str, Any]:
    cues = CUES.get(bias, ())
    return {"name": bias, "colour": colour(bias), "description": description, "cues": cues}


@st.fragment
def _viewer(view: _View) -> None:
    gallery, names = view.gallery, [bias["name"] for bias in view.biases]
    if (choosing.page(gallery), choosing.bias(names)) != view.page:
        st.rerun()
    if (row := choosing.in_url()) is None:
        return
    at, asked = gallery.place(row), st.session_state.pop("viewer-asked", {})
    if not (echo := st.session_state.get("viewer-at") == (view.key, at, choosing.bias(names))):
        st.session_state.pop("viewer-at", None)
    wanted = asked.get("want", [at])[:MOST_AT_ONCE]
    rows = {place: row if place == at else int(gallery.rows[place]) for place in wanted}
    shots = context.lab().shots(gallery.store.name, list(rows.values()), pixels=FULL)
    data = {
        "view": view.key,
        "total": len(gallery.rows),
        "at": at,
        "echo": echo,
        "biases": view.biases,
        "bias": choosing.bias(names),
        "runs": list(view.runs.values()),
        "class": st.query_params.get("class"),
        "limits": HEAT_MAP_LIMITS,
        "shots": {
            place: _described(view, rows[place], shot)
            for place, shot in zip(rows, shots, strict=True)
        },
        "reveal": st.session_state.pop("reveal", False),
        "sent": time.time(),  # the browser hears only of data that differs
    }
    files = "frame", "viewer", "heat", "browser"
    pictures.draw(*files, key=view.element, data=data, on_asked_change=lambda: _note(view))
    if asked.get("numbers"):
        _numbers(gallery.picture(row), names)


def _note(view: _View) -> None:
    """Put where the browser is into the URL, and keep what it wants for the answer."""
    asked = st.session_state[view.element].asked
    if asked and asked["view"] == view.key:
        if asked["at"] >= 0 and (row := view.gallery.rows[asked["at"]]) != choosing.in_url():
            choosing.show(int(row))
        if asked["bias"]:
            url.put("bias", asked["bias"])
        st.session_state["viewer-asked"] = asked
        st.session_state["viewer-at"] = view.key, asked["at"], asked["bias"]


def _described(view: _View, row: int, shot: Shot) -> dict[str, Any]:
    store, picture, seen = view.gallery.store, view.gallery.picture(row), []
    present, unknown = picture.labels["present"], picture.labels["unknown"]
    remarks = [shot.problem] if shot.problem else []
    if view.runs:
        try:
            seen = heat.seen(store, list(view.runs), row)
        except UserError as error:
            remarks.append(error.message)
    elif unknown:
        remarks.append(
            f"Whether it shows {counted(len(unknown), 'other class', 'other classes')} is unknown, "
            "so no chance can be worked out."
        )
    elif not present:
        remarks.append("It has no objects, so there is nothing to name.")
    return vars(shot) | {
        "present": present,
        "probabilities": picture.probabilities,
        "cues": picture.cues,
        "drawn": picture.drawn,
        "captions": picture.captions,
        "seen": seen,
        "simulated": store.dataset.synthetic,
        "measured": min(picture.size) > 0,
        "remarks": remarks,
        "facts": f"Id {picture.id} · {SPLITS[picture.split]} · {picture.file_name}",
    }


@st.dialog("The numbers behind the probabilities", width="large")
def _numbers(picture: Picture, names: Sequence[str]) -> None:
    chances = {f"P({name})": picture.probabilities[name] for name in names}
    table = pd.DataFrame(chances | picture.cues).reset_index(names="class")
    columns = _COLUMNS | {name: _NUMBER(format="percent") for name in chances}
    widgets.table(table, "probabilities", column_config=columns, placeholder="–")
    if not picture.drawn:
        return
    st.markdown("**What each stored label set drew**")
    if picture.split != "train":
        st.caption("Outside training, draws serve only exports and single-positive validation.")
    drawn = pd.DataFrame(picture.drawn).astype({"seed": "Int64"})
    widgets.table(drawn.rename(columns=str.capitalize), "drawn", placeholder="–")
