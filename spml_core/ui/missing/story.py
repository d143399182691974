"""The page as a story in four steps. Each has a main section, and one that goes deeper."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from spml_core.ui import url
from spml_core.ui.missing import advice, article, calculator, stage, sweep
from spml_core.ui.widgets import messages

STEPS = {
    "1 · Hide labels": ("Training", "The article's table"),
    "2 · Hide the hard ones": ("Mechanism", "Evaluation"),
    "3 · Repair": ("Repair", "Calculator"),
    "4 · Your dataset": ("Your dataset", "Worth the cost?"),
}
# For each section: the button that leads to it, its opening words, and the rest of it.
SECTIONS: dict[str, tuple[str, str, list[Callable[[], None]]]] = {
    "Training": (
        "Hide labels",
        "This is the experiment of *Full Annotation*, an article on incomplete labels (“the "
        "article”). A model gives each example a **risk**, its estimate of the chance that the "
        "example is positive, and calls it positive from a **threshold** on. Drag the slider, or "
        "the threshold.",
        [partial(stage.show, "training")],
    ),
    "The article's table": (
        "Check the article's table",
        "The article *Full Annotation* publishes this experiment's results at five shares.",
        [article.show],
    ),
    "Mechanism": (
        "Hide the hard ones",
        "People seldom miss labels at random. They miss the **hard** positives, which look like "
        "negatives. The model then stays sure of the easy ones, and never learns the rest.",
        [partial(stage.show, "mechanism")],
    ),
    "Evaluation": (
        "What if the test labels have gaps?",
        "Now leave the model alone, and hide positives in the labels that judge it. Whenever it "
        "finds one of those, that counts as a false alarm.",
        [partial(stage.show, "evaluation"), calculator.perfect_model],
    ),
    "Repair": (
        "Repair the model",
        "If every positive has the same chance **c** of a label, the model learns c × the true "
        "risk, and dividing by c undoes that. A repair works if its line follows the diagonal.",
        [partial(stage.show, "repair")],
    ),
    "Calculator": (
        "Work it out for your own numbers",
        "A **risk** is an example's chance of being positive, and **c** a positive's chance of "
        "getting a label.",
        [calculator.show],
    ),
    "Your dataset": (
        "Try it on your dataset",
        "Do the same lessons hold on images? A **sweep** hides more and more of the dataset's "
        "training positives, trains a model each time, and tests it on complete labels.",
        [sweep.show],
    ),
    "Worth the cost?": (
        "Are complete labels worth their cost?",
        "Are complete labels worth their cost? That depends on what the model's output must mean. "
        "Each point opens the experiment that shows it.",
        [advice.show],
    ),
}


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
    if section.lower() in stage.VIEWS:
        with bar:
            url.toggle("Change the experiment", "settings")
    st.markdown(SECTIONS[section][1])
    body = st.container()
    with st.container(horizontal=True, horizontal_alignment="distribute"):
        main, deeper = STEPS[step]
        _way_to(*((deeper, "search") if section == main else (main, "arrow_back")))
        for following, _ in list(STEPS.values())[list(STEPS).index(step) + 1 :][:1]:
            _way_to(following, "arrow_forward", primary=True)
    for part in SECTIONS[section][2]:
        with body, messages():
            part()


def _way_to(section: str, icon: str, primary: bool = False) -> None:
    st.button(
        "Next: " * primary + SECTIONS[section][0],
        on_click=url.put,
        args=("section", section),
        icon=f":material/{icon}:",
        type="primary" if primary else "secondary",
    )
