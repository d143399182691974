"""Choosing an image: the filters, the thumbnails, and its place in the URL."""

from collections.abc import Sequence

import streamlit as st

from spml_core.errors import UserError
from spml_core.studies.images.gallery import MANY, ORDERS, SPLITS, Gallery, Selection, address
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, news, url
from spml_core.ui.images import pictures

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
    """Up to two runs whose heat maps take the place of the chances."""
    if not (titles := context.lab().heat_runs(context.store().name)):
        return {}
    keys, title = ["", *titles], ({"": "None"} | titles).get
    with st.popover("Heat maps"), st.container(width=380):
        first = url.select("Show where this run sees each class", "run", keys, format_func=title)
        second = url.select("And beside it", "other_run", keys, format_func=title)
    return {key: titles[key] for key in (first, second) if key}


def start(gallery: Gallery, selection: Selection) -> None:
    """Settle which image is shown, and say what stood in the way."""
    if "id" in st.query_params and in_url() is None:
        st.warning(escape_markdown(f"The link's image, {st.query_params['id']}, is not here."))
        _forget()
    news.show("images")
    if not len(gallery.rows):
        st.info("No image passes these filters.")
        st.button("Clear the filters", on_click=_clear)
    elif in_url() is None:
        show(gallery.telling() if selection == Selection() else int(gallery.rows[0]))


def thumbnails(gallery: Gallery, chosen_bias: str | None) -> None:
    size, total = _page_size(), len(gallery.rows)
    first = page(gallery) * size
    rows = gallery.rows[first : first + size].tolist()
    shots = [
        gallery.thumbnail(shot, row, chosen_bias)
        for row, shot in zip(rows, context.lab().shots(gallery.store.name, rows), strict=True)
    ]
    pictures.gallery(shots, "gallery", height=105, on_click=lambda place: _reveal(rows[place]))
    with st.container(horizontal=True, vertical_alignment="center"):
        for label, to in (("Previous page", first - size), ("Next page", first + size)):
            target = int(gallery.rows[to % total])
            st.button(label, on_click=show, args=(target,), disabled=not 0 <= to < total)
        under = f" Each names its likeliest class under {chosen_bias}."
        under *= any(shot.chances for shot in shots)
        st.caption(escape_markdown(f"{first + 1:,} to {first + len(rows):,} of {total:,}.{under}"))


def in_url() -> int | None:
    """The row that `id` names, or else `image`, which is a row."""
    dataset = context.store().dataset
    if (wanted := st.query_params.get("id")) is None:
        return None if (row := url.bounded("image", 0, len(dataset) - 1, -1)) < 0 else row
    try:
        return dataset.find(wanted)
    except UserError:
        return None


def page(gallery: Gallery) -> int:
    return max(gallery.place(in_url()), 0) // _page_size()


def bias(names: Sequence[str]) -> str | None:
    """The one that the boxes show."""
    wanted = (st.query_params.get("bias"), "size", *names)
    return next((name for name in wanted if name in names), None)


def show(row: int) -> None:
    ((key, value),) = address(context.store().dataset, row).items()
    url.put(key, value)
    st.query_params.pop("image" if key == "id" else "id", None)


def _reveal(row: int) -> None:
    """Show it, and scroll to the viewer."""
    show(row)
    st.session_state["reveal"] = True


def _page_size() -> int:
    return BIG_PAGE if st.query_params.get("big_gallery") == "True" else PAGE


def _forget() -> None:
    """New filters start from their own first image."""
    for key in ("id", "image"):
        st.query_params.pop(key, None)


def _find() -> None:
    if wanted := st.session_state["go-to"].strip():
        try:
            _reveal(context.store().dataset.find(wanted))
            st.session_state["go-to"] = ""
        except UserError as error:
            news.leave("images", error.message, kind="warning")


def _clear() -> None:
    for key in ("class", "split", "count"):
        url.put(key, "")
