"""The page's four steps, and its closing advice on when complete labels are worth their cost.

Each step has a main section, and a second one that goes deeper.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import streamlit as st

from spml_core.ui import context, url
from spml_core.ui.missing import calculator, experiment, sweep
from spml_core.ui.missing.experiment import reset
from spml_core.ui.widgets import messages

# Title, reason, button, and the selections that the button makes. With none, it opens Budget.
Point = tuple[str, str, str, dict[str, str]]

WORTH_IT: tuple[Point, ...] = (
    (
        "Test sets and benchmarks",
        "Each correct find that the labels lack is scored as an error, and no repair can be "
        "checked without the truth.",
        "Hide test positives",
        {"section": "Evaluation"},
    ),
    (
        "Decisions that use the probability",
        "Shrunken risks change who is treated or investigated, and one constant repairs them only "
        "if positives were missed at random.",
        "See a repair fail",
        {"section": "Repair", "shown": "hard"},
    ),
    (
        "Detection and segmentation",
        "If the loss takes whatever is unmarked for background, each skipped object teaches the "
        "model to overlook its kind.",
        "Hide small objects",
        {"section": "Your dataset"},
    ),
    (
        "Error analysis",
        "A miss that was never labelled cannot be counted. If annotators skip the hard cases, "
        "recall looks better than it is.",
        "See recall inflated",
        {"section": "Evaluation", "mechanism": "hard"},
    ),
)
MAYBE_NOT: tuple[Point, ...] = (
    (
        "Only the ranking matters",
        "The order of the scores can survive heavy omission. Check that on trusted labels, since "
        "it depends on the learner and on what was missed.",
        "See a learner lose its ranking",
        {"section": "Training", "learner": "boosting", "missing": "0.9"},
    ),
    (
        "The labels you have are wrong",
        "Filling the gaps does not mend mistakes. Completeness and quality are bought separately.",
        "Flip labels, and hide none",
        {"section": "Training", "missing": "0.0", "noise": "0.2"},
    ),
    (
        "The budget could buy something else",
        "Rules can label in bulk (weak supervision), a model can pick what to label (active "
        "learning), and unlabelled rows can be used as they are (semi-supervised learning). "
        "Compare their cost with that of complete labels.",
        "Price it on your dataset",
        {},
    ),
)


def advice() -> None:
    for title, points in {"Pay for complete labels": WORTH_IT, "Think first": MAYBE_NOT}.items():
        st.subheader(title, anchor=False)
        columns, icon = st.columns(len(points), border=True), ":material/arrow_forward:"
        for column, (name, reason, button, selections) in zip(columns, points, strict=True):
            column.markdown(f"**{name}**")
            column.caption(reason)
            if selections:
                column.button(button, on_click=reset, kwargs=selections, type="tertiary", icon=icon)
            elif column.button(button, type="tertiary", icon=icon):
                context.go_to("budget")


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
        [calculator.calculators],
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
        [advice],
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
