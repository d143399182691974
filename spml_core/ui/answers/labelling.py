"""Answering on the page: the pilot's images one by one, and the questions class by class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import streamlit as st

from spml_core.arrays import Bools
from spml_core.errors import UserError
from spml_core.pipeline.runs.explanations import has_heat_maps
from spml_core.pipeline.thumbnails import FULL
from spml_core.tagging.answers.pilot import default_size
from spml_core.tagging.review import PER_CLASS, PER_CLASS_CHOICES
from spml_core.text import escape_markdown, to_csv
from spml_core.ui import components, context, news, url, widgets
from spml_core.ui.images import pictures
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

HAND_BACK = "Fill it in, and hand it back under Answers."
CONFIRMED = 200  # of the newest clicks, which is far more than are ever under way


def pilot(store: Store, run: Run | None) -> None:
    lab, dataset, key = context.lab(), store.dataset, run.key if run else None
    bar, place_of_image = st.container(), st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        most, usual = len(dataset.splits.rows), default_size(store)
        size = url.number(
            "Images in the pilot", "pilot_size", 1, most, usual, widget=st.number_input, width=160
        )
        chosen = lab.pilot(store.name, size)
        widgets.download(
            "Label it in a CSV instead", lambda: to_csv(chosen.table), "pilot.csv", help=HAND_BACK
        )
    st.caption(f"{escape_markdown(chosen.describe())} You can stop early, and go on later.")
    place = url.bounded("place", 0, size - 1, int(np.argmin(chosen.done)))
    url.put("place", place)
    with bar:
        _progress(
            chosen.done,
            "**Click every class in this photograph.** Some labelled fully, a pilot, tell how far "
            "to trust the model.",
            "The pilot is done. Train on it.",
        )
    row = int(chosen.rows[place])
    title = f"{place + 1:,}. {dataset.file_names[row]}{' (done)' * bool(chosen.done[place])}"
    (shot,) = pictures.shots([row], pixels=FULL)
    data = {
        "shot": replace(shot, boxes=[], title=title),
        "classes": sorted(dataset.classes, key=str.casefold),
        "present": lab.known_present(store.name, row, run=key),
        "next": _next(chosen.done.tolist(), place),
        "previous": max(place - 1, 0),
    }
    with place_of_image:
        _answering("pilot", store, "place", data)


def questions(store: Store, run: Run) -> None:
    lab, bar, grid = context.lab(), st.container(), st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        choosing = st.container(width=240)
        count = url.select(
            "Questions a class", "per_class", PER_CLASS_CHOICES, PER_CLASS, width=140
        )
        widgets.download(
            "Check them in a CSV instead",
            lambda: to_csv(lab.review(store.name, per_class=count, run=run.key).for_annotators()),
            "labels-to-check.csv",
            help=HAND_BACK,
        )
    asked = lab.questions(store.name, count, run=run.key)
    done = asked["answer"].notna().groupby(asked["class"], sort=False).all()
    names = list(done.index)
    with choosing:
        name = url.select("Class", "class", names, names[int(done.argmin())])
    task = f"**Click the photographs that have: {escape_markdown(name)}.**"
    hint = " The yellow box is only the model's hint, so look at all of each." * has_heat_maps(run)
    with bar:
        _progress(done.to_numpy(), task + hint, "All are answered. Train to get new questions.")
    lines = asked[asked["class"] == name]
    data = {
        "class": name,
        "shots": lab.marked_shots(store.name, list(lines["row"]), name, run=run.key),
        "answers": list(lines["answer"]),
        "next": names[_next(list(done), names.index(name))],
    }
    with grid:
        _answering("questions", store, "class", data)
    st.caption("The model asks about the training images most likely to lack this label.")


def _progress(done: Bools, task: str, finished: str) -> None:
    state = f":green-badge[:material/check: {finished}]"
    if not done.all():
        state = f":gray-badge[{done.sum():,} of {len(done):,} done]"
    st.progress(float(done.mean()), f"{state} {task}")


def _next(done: Sequence[bool], place: int) -> int:
    """The next that is still to do, or else simply the next."""
    step = next((step for step in range(1, len(done)) if not done[(place + step) % len(done)]), 1)
    return int((place + step) % len(done))


def _answering(name: str, store: Store, selection: str, data: dict[str, Any]) -> None:
    """Mount assets/answers/NAME, and store what it sends. It sends again what is not confirmed."""
    key, stored = f"answering-{name}-{store.id}", st.session_state.setdefault("clicks-stored", [])

    def receive() -> None:
        try:
            for click in st.session_state[key].answered or ():
                if click["id"] not in stored:
                    store.check_present()  # another dataset of this name has other rows
                    context.lab().answer(store.name, click["said"], click["implied"])
                    stored.append(click["id"])
                if "go" in click:  # also when it is sent again, which brings the old address back
                    url.put(selection, click["go"])
        except UserError as error:
            news.leave(key, f"Your last answers are not saved yet. {error.message}", kind="error")

    news.show(key)
    files = "photos/parts", "photos/frame", "answers/outbox", f"answers/{name}"
    plain = msgspec.to_builtins(data | {"stored": stored[-CONFIRMED:]})
    components.draw(*files, key=key, data=plain, on_answered_change=receive)
