"""The seeds, and the button that draws the label sets."""

import re
from collections.abc import Callable

import streamlit as st

from spml_core.text import counted
from spml_core.ui import url


def choose_seeds() -> list[int]:
    typed = re.findall(r"(?:^|,)([0-9]{1,9})(?=,|$)", st.query_params.get("seeds", ""))
    return url.multiselect(
        "Seeds",
        "seeds",
        sorted({*range(10), *map(int, typed)}),
        [0, 1, 2],
        accept_new_options=True,
        help="Each seed draws one label set. Type a number to add it.",
    )


def generate(undrawn: int, draw: Callable[[], object]) -> None:
    st.button(
        f"Generate {counted(undrawn, 'label set')}" if undrawn else "Generated",
        type="primary",
        icon=":material/casino:" if undrawn else ":material/check:",
        disabled=not undrawn,
        on_click=draw,
        width="stretch",
    )
