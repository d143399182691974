"""The Images page: the filters, the thumbnails, and the viewer of one image.

The browser steps from image to image by itself, and asks for the next ones in advance.
"""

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
from spml_core.studies import images
from spml_core.studies.images import (
    CUES,
    MANY,
    ORDERS,
    SPLITS,
    Gallery,
    Picture,
    Selection,
    address,
)
from spml_core.style import colour
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, pictures, url, widgets
from spml_core.ui.bias_options import offers
from spml_core.workspace.label_sets import LabelSet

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
        "Closeness", format="%.4f", help="The sum of 1 / distance over the class's boxes."
    ),
    "first_mentions": _NUMBER("First mentions", help="Captions that name this class first."),
}


@dataclass(frozen=True)
class _View:
    """What stays the same while the user steps. The browser keeps its images until this changes."""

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
    drawn = store.count(LabelSet)
    key = digest(store.id, gallery.rows, [bias.variant for bias in shown], drawn, list(runs))
    _viewer(_View(gallery, biases, runs, key, (page(gallery), chosen_bias(names))))


def card(bias: str, description: str) -> dict[str, Any]:
    cues = CUES.get(bias, ())
    return {"name": bias, "colour": colour(bias), "description": description, "cues": cues}


@st.fragment
def _viewer(view: _View) -> None:
    gallery, names = view.gallery, [bias["name"] for bias in view.biases]
    if (page(gallery), chosen_bias(names)) != view.page:
        st.rerun()
    if (row := in_url()) is None:
        return
    at, asked = gallery.place(row), st.session_state.pop("viewer-asked", {})
    if not (echo := st.session_state.get("viewer-at") == (view.key, at, chosen_bias(names))):
        st.session_state.pop("viewer-at", None)
    wanted = asked.get("want", [at])[:MOST_AT_ONCE]
    rows = {place: row if place == at else int(gallery.rows[place]) for place in wanted}
    shots = pictures.shots(list(rows.values()), pixels=FULL)
    data = {
        "view": view.key,
        "total": len(gallery.rows),
        "at": at,
        "echo": echo,
        "biases": view.biases,
        "bias": chosen_bias(names),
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
    """Put the browser's current image in the URL, and remember which images it has asked for."""
    asked = st.session_state[view.element].asked
    if asked and asked["view"] == view.key:
        if asked["at"] >= 0 and (row := view.gallery.rows[asked["at"]]) != in_url():
            go_to(int(row))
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
            seen = images.seen(store, list(view.runs), row)
        except UserError as error:
            remarks.append(error.message)
    elif unknown:
        remarks.append(
            f"This image has no label for {counted(len(unknown), 'class', 'classes')}. The chance "
            "of being named can be shown only for fully labelled images."
        )
    elif not present:
        remarks.append("This image contains none of the classes, so there is nothing to name.")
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


PAGE, BIG_PAGE = 24, 96  # thumbnails; the second with a link's `big_gallery`


def filters() -> Selection:
    def choose(label: str, key: str, titles: dict[str, str], width: int) -> str:
        return url.select(
            label,
            key,
            list(titles),
            format_func=titles.get,
            on_change=_forget,
            label_visibility="collapsed",
            width=width,
        )

    classes = {name: name for name in sorted(context.store().dataset.classes, key=str.casefold)}
    counts = {str(n): counted(n, "class", "classes") for n in range(MANY)}
    counts[str(MANY)] = f"{MANY}+ classes"
    name = choose("Class", "class", {"": "Any class"} | classes, 135)
    split = choose("Split", "split", {"": "Any split"} | SPLITS, 115)
    count = choose("Classes in the image", "count", {"": "Any number of classes"} | counts, 195)
    order = choose("Order", "order", ORDERS, 185)
    st.text_input(
        "Go to",
        key="go-to",
        placeholder="Go to id or file",
        on_change=_find,
        label_visibility="collapsed",
        width=120,
    )
    return Selection(name or None, split or None, int(count) if count else None, order)


def heat_runs() -> dict[str, str]:
    """Draw a choice of up to two runs whose heat maps are shown. Return their titles by key."""
    if not (titles := images.seeing_runs(context.store())):
        return {}
    keys, title = ["", *titles], ({"": "None"} | titles).get
    with st.popover("Heat maps"), st.container(width=380):
        first = url.select("Show where this run sees each class", "run", keys, format_func=title)
        second = url.select("And beside it", "other_run", keys, format_func=title)
    return {key: titles[key] for key in (first, second) if key}


def start(gallery: Gallery, selection: Selection) -> None:
    """Choose the image to show, and explain if the link's image or the filters gave none."""
    if "id" in st.query_params and in_url() is None:
        st.warning(escape_markdown(f"The link's image, {st.query_params['id']}, is not here."))
        _forget()
    widgets.show_message("images")
    if not len(gallery.rows):
        st.info("No image passes these filters.")
        st.button("Clear the filters", on_click=_clear)
    elif in_url() is None:
        go_to(gallery.first_example() if selection == Selection() else int(gallery.rows[0]))


def thumbnails(gallery: Gallery, bias: str | None) -> None:
    size, total = _page_size(), len(gallery.rows)
    first = page(gallery) * size
    rows = gallery.rows[first : first + size].tolist()
    shots = [
        gallery.thumbnail(shot, row, bias)
        for row, shot in zip(rows, pictures.shots(rows), strict=True)
    ]
    pictures.gallery(shots, "gallery", height=105, on_click=lambda place: _reveal(rows[place]))
    with st.container(horizontal=True, vertical_alignment="center"):
        for label, to in (("Previous page", first - size), ("Next page", first + size)):
            target = int(gallery.rows[to % total])
            st.button(label, on_click=go_to, args=(target,), disabled=not 0 <= to < total)
        under = f" Each names its likeliest class under {bias}."
        under *= any(shot.chances for shot in shots)
        st.caption(escape_markdown(f"{first + 1:,} to {first + len(rows):,} of {total:,}.{under}"))


def in_url() -> int | None:
    """Return the row of the image that the URL names by `id`, or by its row as `image`."""
    dataset = context.store().dataset
    if (wanted := st.query_params.get("id")) is None:
        return None if (row := url.bounded("image", 0, len(dataset) - 1, -1)) < 0 else row
    try:
        return dataset.find(wanted)
    except UserError:
        return None


def page(gallery: Gallery) -> int:
    return max(gallery.place(in_url()), 0) // _page_size()


def chosen_bias(names: Sequence[str]) -> str | None:
    """Return the bias whose chances the boxes show."""
    wanted = (st.query_params.get("bias"), "size", *names)
    return next((name for name in wanted if name in names), None)


def go_to(row: int) -> None:
    ((key, value),) = address(context.store().dataset, row).items()
    url.put(key, value)
    st.query_params.pop("image" if key == "id" else "id", None)


def _reveal(row: int) -> None:
    """Show an image, and scroll to the viewer."""
    go_to(row)
    st.session_state["reveal"] = True


def _page_size() -> int:
    return BIG_PAGE if st.query_params.get("big_gallery") == "True" else PAGE


def _forget() -> None:
    """Drop the chosen image, so that new filters start at their own first image."""
    for key in ("id", "image"):
        st.query_params.pop(key, None)


def _find() -> None:
    if wanted := st.session_state["go-to"].strip():
        try:
            _reveal(context.store().dataset.find(wanted))
            st.session_state["go-to"] = ""
        except UserError as error:
            widgets.leave_message("images", error.message, kind="warning")


def _clear() -> None:
    for key in ("class", "split", "count"):
        url.put(key, "")
