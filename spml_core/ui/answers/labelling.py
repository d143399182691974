"""Answering on the page: the pilot's images one by one, and the questions class by class."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
import streamlit as st

from spml_core.errors import UserError
from spml_core.studies.answers.pilot import default_size
from spml_core.studies.answers.review import PER_CLASS
from spml_core.studies.images.shots import FULL
from spml_core.studies.runs.sight import has_heat_maps
from spml_core.text import escape_markdown, to_csv
from spml_core.ui import components, context, url, widgets
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

PER_CLASS_CHOICES = (4, 8, 12, 24, 48)
CONFIRMED = 200  # of the newest clicks, which is far more than are ever under way


def pilot(store: Store, run: Run | None) -> None:
    lab, dataset, key = context.lab(), store.dataset, run.key if run else None
    bar, place_of_image = st.container(), st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        most, number = len(dataset.splits.rows), st.number_input
        size = url.number(
            "Images in the pilot",
            "pilot_size",
            1,
            most,
            default_size(store),
            widget=number,
            width=160,
        )
        chosen = lab.pilot(store.name, size)
        widgets.download("Label it in a CSV instead", lambda: to_csv(chosen.table), "pilot.csv")
    st.caption(
        "A pilot is a few images labelled fully. It chooses the model's settings and thresholds, "
        "and tells how good the model is and what your team passes over."
    )
    place = url.bounded("place", 0, size - 1, int(np.argmin(chosen.done)))
    url.put("place", place)
    state = (
        f"Image {place + 1:,}{' (done)' * bool(chosen.done[place])}: click every class that it has."
    )
    bar.progress(float(chosen.done.mean()), f"**{state}** {escape_markdown(chosen.describe())}")
    row = int(chosen.rows[place])
    (shot,) = lab.shots(store.name, [row], pixels=FULL)
    data = {
        "shot": replace(shot, boxes=[], title=dataset.file_names[row]),
        "classes": sorted(dataset.classes, key=str.casefold),
        "present": lab.known_present(store.name, row, run=key),
        "next": _next(chosen.done.tolist(), place),
        "previous": max(place - 1, 0),
    }
    with place_of_image:
        _answering("pilot", store, "place", data)


def questions(store: Store, run: Run) -> None:
    lab, dataset = context.lab(), store.dataset
    bar, grid = st.container(), st.container()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        choosing = st.container(width=240)
        count = url.select(
            "Questions a class", "per_class", PER_CLASS_CHOICES, PER_CLASS, width=140
        )
        widgets.download(
            "Check them in a CSV instead",
            lambda: to_csv(lab.review(store.name, per_class=count, run=run.key).for_annotators()),
            "labels-to-check.csv",
        )
    asked = lab.questions(store.name, count, run=run.key)
    done = asked["answer"].notna().groupby(asked["class"], sort=False).all()
    names = list(done.index)
    with choosing:
        name = url.select("Class", "class", names, names[int(done.argmin())])
    task = f"**Click the photographs that have: {escape_markdown(name)}.**"
    state = f"{done.sum():,} of {len(done):,} classes are done."
    more = " Train on the answers to get new questions." * bool(done.all())
    bar.progress(float(done.mean()), f"{task} {state}{more}")
    lines = asked[asked["class"] == name]
    data = {
        "class": name,
        "shots": lab.marked_shots(store.name, list(lines["row"]), name, run=run.key),
        "answers": list(lines["answer"]),
        "next": names[_next(list(done), names.index(name))],
    }
    with grid:
        _answering("questions", store, "class", data)
    pointer = " The yellow box is where it sees the class: a rough pointer, so look at all of it."
    st.caption(
        f"These are the training images most likely to lack a label of this class, says the model"
        f"{' (on synthetic data)' * dataset.synthetic}.{pointer * has_heat_maps(run)}"
    )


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
            st.session_state["not-stored"] = error.message

    if problem := st.session_state.pop("not-stored", None):
        st.error(escape_markdown(f"Your last answers are not saved yet. {problem}"))
    files = "photos/parts", "photos/frame", "answers/outbox", f"answers/{name}"
    plain = msgspec.to_builtins(data | {"stored": stored[-CONFIRMED:]})
    components.draw(*files, key=key, data=plain, on_answered_change=receive)
