"""When complete labels are worth their cost. Each point opens the experiment that shows it."""

from collections.abc import Sequence

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spml_core.ui import context
from spml_core.ui.missing.settings import reset

# Title, reason, button, and the selections that the button makes.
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
)


def show() -> None:
    _points("Pay for complete labels", WORTH_IT)
    *_, last = _points("Think before you pay", MAYBE_NOT, spare=1)
    with last:
        st.markdown("**The budget could buy something else**")
        st.caption(
            "Rules can label in bulk (weak supervision), a model can pick what to label (active "
            "learning), and unlabelled rows can be used as they are (semi-supervised learning). "
            "Price full annotation against them, by what the output must mean."
        )
        context.link("budget", "Price it on your dataset")


def _points(title: str, points: tuple[Point, ...], spare: int = 0) -> Sequence[DeltaGenerator]:
    st.subheader(title, anchor=False)
    columns = st.columns(len(points) + spare, border=True)
    for column, (name, reason, button, selections) in zip(columns, points, strict=False):
        column.markdown(f"**{name}**")
        column.caption(reason)
        icon = ":material/arrow_forward:"
        column.button(button, on_click=reset, kwargs=selections, type="tertiary", icon=icon)
    return columns
