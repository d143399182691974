"""Photographs on any page, drawn by assets/photos/."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import msgspec
import streamlit as st

from spml_core.studies.images.gallery import address
from spml_core.studies.images.shots import Shot
from spml_core.ui import components, context


def gallery(
    shots: Sequence[Shot],
    key: str,
    *,
    height: int = 120,
    clickable: bool = True,
    on_click: Callable[[int], None] = lambda place: None,
) -> int | None:
    """Photographs in rows about `height` pixels high. Returns the place of one just clicked."""
    data = {"shots": shots, "height": height, "clickable": clickable}

    def clicked() -> None:
        if (place := st.session_state[key].clicked) in range(len(shots)):
            on_click(place)

    place = draw("frame", "gallery", key=key, data=data, on_clicked_change=clicked).clicked
    return int(place) if place in range(len(shots)) else None


def open_image(row: int | None, **selections: str) -> NoReturn:
    """Go to the Images page, at this image."""
    image = {} if row is None else address(context.store().dataset, row)
    context.go_to("images", **image, **selections)


def draw(*names: str, key: str, data: object, **settings: Any) -> Any:
    plain = msgspec.json.decode(msgspec.json.encode(data))  # NaN, which browsers refuse, is null
    files = (f"photos/{name}" for name in ("parts", *names))
    return components.draw(*files, key=key, data=plain, **settings)
