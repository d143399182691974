"""Messages that are left for a place on the page, and shown there once."""

from typing import Literal

import streamlit as st

from spml_core.text import escape_markdown


def leave(
    place: str, *lines: str, kind: Literal["success", "warning", "error"] = "success"
) -> None:
    st.session_state[f"news-{place}"] = kind, lines


def show(place: str) -> None:
    slot = st.empty()  # always there, since the folds below close when their position changes
    kind, lines = st.session_state.pop(f"news-{place}", ("", ()))
    if lines:
        getattr(slot, kind)("  \n".join(map(escape_markdown, lines)))
