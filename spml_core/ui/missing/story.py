"""The page's four steps. Each has a main section, and a second one that goes deeper."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import streamlit as st

from spml_core.ui import context, url
from spml_core.ui.missing import advice, calculator, experiment, sweep
from spml_core.ui.widgets import messages


class Section(NamedTuple):
    button: str  # that leads to it
    opening: str
    parts: list[Callable[[], None]]


STEPS = {
    "1 · Hide labels": ("Training", "The article's table"),
    "2 · Hide the hard ones": ("Mechanism", "Evaluation"),
    "3 · Repair": ("Repair", "Calculator"),
    "4 · Your dataset": ("Your dataset", "Worth the cost?"),
}
SECTIONS = {
    "Training": Section(
        "Hide labels",
        "Take one class, say dog: examples with a dog are **positives**, the rest **negatives**. "
        "A model gives each a **risk**, its guess at the chance of a dog, and predicts “dog” "
        "when the risk reaches a **threshold**. Drag the slider, or the threshold.",
        [partial(experiment.show, "training")],
    ),
    "The article's table": Section(
        "Check the article's table",
        "The article *Full Annotation* publishes this experiment's results at five shares.",
        [calculator.check_article],
    ),
    "Mechanism": Section(
        "Hide the hard ones",
        "People seldom miss labels at random. They miss the **hard** positives, which look like "
        "negatives. The model then stays sure of the easy ones, and never learns the rest.",
        [partial(experiment.show, "mechanism")],
    ),
    "Evaluation": Section(
        "What if the test labels have gaps?",
        "Now leave the model alone, and hide positives in the labels that judge it. Whenever it "
        "finds one of those, that counts as a false alarm.",
        [partial(experiment.show, "evaluation"), calculator.perfect_model],
    ),
    "Repair": Section(
        "Repair the model",
        "If every positive has the same chance **c** of a label, the model learns c × the true "
        "risk, and dividing by c undoes that. A repair works if its line follows the diagonal.",
        [partial(experiment.show, "repair")],
    ),
    "Calculator": Section(
        "Work it out for your own numbers",
        "A **risk** is an example's chance of being positive, and **c** a positive's chance of "
        "getting a label.",
        [calculator.show],
    ),
    "Your dataset": Section(
        "Try it on your dataset",
        "Do the same lessons hold on images? A **sweep** hides more and more of the dataset's "
        "training positives, trains a model each time, and tests it on complete labels.",
        [sweep.show],
    ),
    "Worth the cost?": Section(
        "Are complete labels worth their cost?",
        "Are complete labels worth their cost? That depends on how the model will be used. "
        "Each point opens the experiment that shows it.",
        [advice.show],
    ),
}
_NEXT = dict(pairwise(main for main, _ in STEPS.values()))
# The buttons are at the foot of the page. The script runs again whenever its text changes.
_TO_THE_TOP = "<script>document.querySelector('.stMain').scrollTo(0, 0) // {}</script>"


def show() -> None:
    section = url.one_of("section", list(SECTIONS))
    url.put("section", section)
    step = st.session_state["step"] = next(step for step in STEPS if section in STEPS[step])
    bar = st.container(
        horizontal=True, horizontal_alignment="distribute", vertical_alignment="center"
    )
    bar.segmented_control(
        "Step",
        list(STEPS),
        key="step",
        on_change=lambda: url.put("section", STEPS[st.session_state["step"] or step][0]),
        label_visibility="collapsed",
        wrap=True,
    )
    if section.lower() in experiment.VIEWS:
        with bar:
            url.toggle("Change the experiment", "settings")
    st.markdown(SECTIONS[section].opening)
    body, (main, deeper) = st.container(), STEPS[step]
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        _way_to(*((deeper, "search") if section == main else (main, "arrow_back")))
        if main in _NEXT:
            _way_to(_NEXT[main], "arrow_forward", primary=True)
        else:
            context.link("annotators", "Next: which bias do real people have?")
    st.html(_TO_THE_TOP.format(section), unsafe_allow_javascript=True)
    for part in SECTIONS[section].parts:
        with body, messages():
            part()


def _way_to(section: str, icon: str, primary: bool = False) -> None:
    st.button(
        "Next: " * primary + SECTIONS[section].button,
        on_click=url.put,
        args=("section", section),
        icon=f":material/{icon}:",
        type="primary" if primary else "secondary",
    )
