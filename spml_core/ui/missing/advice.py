"""Advice on when complete labels are worth their cost, with a link to each point's experiment."""

import streamlit as st

from spml_core.ui import context
from spml_core.ui.missing.experiment import reset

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


def show() -> None:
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
