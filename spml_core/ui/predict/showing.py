"""Tagged photographs to click, and beside them one with its heat map and probabilities."""

from collections.abc import Callable
from dataclasses import replace

import streamlit as st

from spml_core.pipeline.runs.explanations import HEAT_MAP_LIMITS
from spml_core.pipeline.thumbnails import FULL, THUMBNAIL, Shot
from spml_core.tagging import figures
from spml_core.tagging.predictions import Predictions
from spml_core.text import escape_markdown, listed
from spml_core.ui import url, widgets
from spml_core.ui.images import pictures

PAGE = 16  # photographs


def show(found: Predictions, shot: Callable[[int, int], Shot]) -> None:
    """`shot` gives the photograph at a place, in so many pixels."""
    if said := [*found.problems.values(), *found.warnings]:
        st.warning(escape_markdown(listed(said, 10).replace("., ", ". ")))
    place = url.bounded("photo", 0, len(found) - 1, 0)
    start, labels = place - place % PAGE, found.labels
    shots = [
        replace(
            shot(each, THUMBNAIL),
            boxes=[],
            note=", ".join(labels[each]) or "no tag",
            chosen=each == place,
        )
        for each in range(start, min(start + PAGE, len(found)))
    ]
    left, right = st.columns([5, 3], gap="medium")
    with left:
        pictures.gallery(
            shots, "tagged", height=105, on_click=lambda at: url.put("photo", start + at)
        )
        if len(found) > PAGE:
            with st.container(horizontal=True):
                for label, first in (("Previous", start - PAGE), ("More", start + PAGE)):
                    off = first not in range(len(found))
                    st.button(label, disabled=off, on_click=url.put, args=("photo", first))
    with right:
        _close_up(found, place, replace(shot(place, FULL), boxes=[], title=found.file_names[place]))


def _close_up(found: Predictions, place: int, shot: Shot) -> None:
    picture = st.container()
    if found.clusters is not None:
        shown = found.labels[place] or [found.classes[found.probabilities[place].argmax()]]
        name = st.pills(
            "Light up where it sees",
            shown,
            default=shown[0],
            format_func=escape_markdown,
            key=f"heat-{found.files[place]}-{place}-{shown}",
            help=HEAT_MAP_LIMITS,
        )
        if name and (heat := found.heat_map(place, name)) is not None:
            shot = replace(shot, heat=heat.round(3).tolist())
    with picture:
        pictures.gallery([shot], "large", height=230, clickable=False)
    widgets.chart(figures.likeliest(found, place), "probabilities")
