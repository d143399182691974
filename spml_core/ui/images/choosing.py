"""Choosing an image: the filters, the gallery, and the buttons that step through it."""

import random
from typing import Any

import numpy as np
import streamlit as st

from spml_core.arrays import Ints
from spml_core.errors import UserError
from spml_core.studies.base import BiasSettings
from spml_core.studies.images.gallery import MANY, ORDERS, Gallery, Selection
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, url
from spml_core.ui.images.pictures import thumbnails
from spml_core.workspace.store import Store

SPLITS = {"": "All", "train": "Training", "val": "Validation", "test": "Test", "none": "No split"}
ONE_ROW = 8  # thumbnails


def choose_image(store: Store, settings: BiasSettings) -> tuple[Gallery, int | None]:
    """Draw the filters and the gallery. Returns the rows that pass, and the one to show."""
    arrived = "order" not in st.query_params  # by a link from another page
    with st.container(horizontal=True, vertical_alignment="bottom"):
        selection = _filters(store)
        st.text_input(
            "Go to id",
            key="go-to",
            placeholder="or file name",
            width=120,
            on_change=_find,
            args=(store,),
        )
        large = url.toggle("Big gallery", "big_gallery")
    if error := st.session_state.pop("not-found", None):
        st.warning(escape_markdown(error))
    gallery = context.lab().images(store.name, selection, **settings)
    rows, row = gallery.rows, _row_in_url(store)
    # New filters start from their own first image.
    view = store.id, selection
    last_view, last_row = st.session_state.get("browsed", (None, None))
    if row is None or (not arrived and view != last_view and row == last_row):
        row = None
        if len(rows):
            row = gallery.telling() if selection == Selection() else int(rows[0])
    st.session_state["browsed"] = view, row
    url.put("image", "" if row is None else row)
    if len(rows):
        _gallery(store, rows, row, ONE_ROW * (4 if large else 1))
    else:
        st.info("No image passes these filters.")
        st.button("Clear the filters", on_click=_clear)
    return gallery, row


def steps(rows: Ints, row: int) -> None:
    at = _position(rows, row)
    with st.container(horizontal=True, vertical_alignment="center"):
        if len(rows):
            _step("Previous", "arrow_back", rows, -1 if at is None else at - 1)
            _step("Next", "arrow_forward", rows, 0 if at is None else at + 1)
            _step("Random", "shuffle", rows, random.randrange(len(rows)))
        st.caption("Outside the filters" if at is None else f"{at + 1:,} of {len(rows):,}")


def _filters(store: Store) -> Selection:
    classes = ["", *sorted(store.dataset.classes, key=str.casefold)]
    counts = {"": "Any"} | {str(n): str(n) for n in range(MANY)} | {str(MANY): f"{MANY} or more"}
    name = url.select("Class", "class", classes, format_func=lambda name: name or "All", width=160)
    split = url.select("Split", "split", list(SPLITS), format_func=SPLITS.get, width=130)
    count = url.select("Classes in it", "count", list(counts), format_func=counts.get, width=120)
    order = url.select(
        "Order",
        "order",
        list(ORDERS),
        format_func=ORDERS.get,
        help="Disagreement is the share of probability on which two of the paper's biases differ, "
        "averaged over all pairs of them.",
        width=205,
    )
    return Selection(name or None, split or None, int(count) if count else None, order)


def _gallery(store: Store, rows: Ints, row: int | None, size: int) -> None:
    page, pages = (_position(rows, row) or 0) // size, -(-len(rows) // size)
    with st.container(horizontal=True, vertical_alignment="center", gap="xsmall"):
        where = f"This is page {page + 1:,} of {counted(pages, 'page')}."
        back, on = (page - 1) % pages * size, (page + 1) % pages * size
        _step("", "chevron_left", rows, back, key="page-back", help=f"Previous page. {where}")
        with st.container(horizontal=True, gap="xsmall"):
            thumbnails(store, rows[page * size :][:size].tolist(), _show, chosen=row)
        _step("", "chevron_right", rows, on, key="page-on", help=f"Next page. {where}")


def _step(label: str, icon: str, rows: Ints, at: int, **settings: Any) -> None:
    row = int(rows[at % len(rows)])
    st.button(label, icon=f":material/{icon}:", on_click=_show, args=(row,), **settings)


def _position(rows: Ints, row: int | None) -> int | None:
    found = np.flatnonzero(rows == row)
    return int(found[0]) if len(found) else None


def _row_in_url(store: Store) -> int | None:
    try:
        row = int(st.query_params.get("image", ""))
    except ValueError:
        return None
    return row if 0 <= row < len(store.dataset) else None


def _show(row: int) -> None:
    url.put("image", row)


def _find(store: Store) -> None:
    if wanted := st.session_state["go-to"].strip():
        try:
            _show(store.dataset.find(wanted))
            st.session_state["go-to"] = ""
        except UserError as error:
            st.session_state["not-found"] = str(error)


def _clear() -> None:
    for key in ("class", "split", "count"):
        url.put(key, "")
