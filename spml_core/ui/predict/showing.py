"""Tagged photographs: one large with its heat map, and the rest to click."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from spml_core.studies.images.shots import FULL, THUMBNAIL, Shot
from spml_core.studies.predict import figures
from spml_core.studies.predict.predictions import Predictions
from spml_core.studies.runs.sight import HEAT_MAP_LIMITS
from spml_core.text import escape_markdown, listed
from spml_core.ui import url, widgets
from spml_core.ui.images import pictures

PAGE = 24  # photographs


def show(found: Predictions, shot: Callable[[int, int], Shot]) -> None:
    """`shot` gives the photograph at a place, in so many pixels."""
    place, labels = url.bounded("photo", 0, len(found) - 1, 0), found.labels
    left, right = st.columns(2)
    with right:
        widgets.chart(figures.likeliest(found, place), "probabilities")
    with left:
        large, picture = (
            replace(shot(place, FULL), boxes=[], title=found.file_names[place]),
            st.container(),
        )
        if found.clusters is not None:
            shown = labels[place] or [found.classes[found.probabilities[place].argmax()]]
            name = st.pills(
                "Where it sees",
                shown,
                default=shown[0],
                format_func=escape_markdown,
                key=f"heat-{found.files[place]}-{place}-{shown}",
                help=HEAT_MAP_LIMITS,
            )
            if name and (heat := found.heat_map(place, name)) is not None:
                large = replace(large, heat=heat.round(3).tolist())
        with picture:
            pictures.gallery([large], "large", height=270, clickable=False)

    start = place - place % PAGE
    shots = [
        replace(
            shot(each, THUMBNAIL),
            boxes=[],
            note=", ".join(labels[each]) or "no label",
            chosen=each == place,
        )
        for each in range(start, min(start + PAGE, len(found)))
    ]
    pictures.gallery(shots, "tagged", on_click=lambda clicked: url.put("photo", start + clicked))
    if len(found) > PAGE:
        with st.container(horizontal=True):
            for label, first in (("Previous", start - PAGE), ("More", start + PAGE)):
                off = first not in range(len(found))
                st.button(label, disabled=off, on_click=url.put, args=("photo", first))


def problems(found: Predictions) -> None:
    if said := [*found.problems.values(), *found.warnings]:
        st.warning(escape_markdown(listed(said, 10).replace("., ", ". ")))
