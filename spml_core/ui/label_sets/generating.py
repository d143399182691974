"""The seeds, and the button that draws the label sets."""

import re
from collections.abc import Sequence

import streamlit as st

from spml_core.studies.labels import biases, making
from spml_core.studies.labels.biases import BiasOptions
from spml_core.text import counted
from spml_core.ui import url
from spml_core.workspace.store import Store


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


def generate(
    store: Store, names: Sequence[str], seeds: Sequence[int], options: BiasOptions
) -> None:
    if biases.why_not_simulated(store):
        return
    wanted = making.count_missing(store, names, seeds, options)
    if st.button(
        f"Generate {counted(wanted, 'label set')}"
        if wanted or not (names and seeds)
        else "Generated",
        type="primary",
        icon=":material/casino:" if wanted else ":material/check:",
        disabled=not wanted,
        width="stretch",
    ):
        making.label_sets(store, names, seeds, options)
        st.rerun()
