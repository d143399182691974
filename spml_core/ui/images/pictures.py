"""Photographs on a page: one with its boxes, or many as thumbnails to click."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import pandas as pd
import streamlit as st
from PIL import Image

from spml_core.errors import UserError
from spml_core.studies.datasets.photos import photo
from spml_core.studies.images import picture
from spml_core.studies.images.figures import photograph
from spml_core.studies.images.thumbnails import thumbnail
from spml_core.text import escape_markdown
from spml_core.ui import context, widgets
from spml_core.workspace.store import Store

# A button's label may hold an image, which Streamlit would shrink to the height of a line.
_STYLE = """<style>
[class*="st-key-thumbnail-"] button {padding: 2px; min-height: 0}
[class*="st-key-thumbnail-"] button img {
  display: block; width: 100%; max-height: none !important; border-radius: 5px}
</style>"""


def show_photograph(store: Store, row: int, key: str = "photograph", height: int = 372) -> None:
    """With its boxes, which are drawn on a blank frame if the photograph is missing."""
    dataset = store.dataset
    try:
        found = photo(context.workspace(), dataset, row)
        image, notes = found.image, found.warnings
    except UserError as error:
        image, notes = None, (error.message,)
    size, boxes = tuple(dataset.sizes[row]), _boxes(store, row)
    widgets.chart(photograph(image, size, boxes, height), key)
    for note in notes:
        st.caption(f":material/hide_image: {escape_markdown(note)}")


def thumbnails(
    store: Store,
    rows: Sequence[int],
    on_click: Callable[[int], None] | None = None,
    *,
    chosen: int | None = None,
    width: int = 106,
) -> int | None:
    """Draw thumbnails into a horizontal container, and return the row that was just clicked."""
    with ThreadPoolExecutor(8) as pool:  # photographs may have to be fetched
        pictures = list(pool.map(lambda row: _thumbnail(store, row), rows))
    st.html(_STYLE)
    clicked = None
    for row, uri in zip(rows, pictures, strict=True):
        if st.button(
            f"![Image {escape_markdown(store.dataset.image_ids[row])}]({uri})",
            key=f"thumbnail-{row}",
            on_click=on_click,
            args=(row,),
            type="primary" if row == chosen else "secondary",
            width=width,
        ):
            clicked = row
    return clicked


def _thumbnail(store: Store, row: int) -> str:
    try:
        return _of_photograph(store, row)
    except UserError:
        return _of(None, store, row)


@lru_cache(maxsize=1024)  # a failure is not kept, so a photograph that comes back is shown
def _of_photograph(store: Store, row: int) -> str:
    return _of(photo(context.workspace(), store.dataset, row).image, store, row)


def _of(image: Image.Image | None, store: Store, row: int) -> str:
    return thumbnail(image, tuple(store.dataset.sizes[row]), _boxes(store, row))


def _boxes(store: Store, row: int) -> pd.DataFrame:
    rows = [(box["class"], *box["xywh"]) for box in picture.boxes(store.dataset, row)]
    return pd.DataFrame(rows, columns=["class", *"xywh"]).assign(area=lambda box: box.w * box.h)
