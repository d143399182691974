"""The settings of the synthetic experiment, which fit new models when they change."""

from typing import Any

import streamlit as st

from spml_core.studies.missing.mechanisms import MECHANISMS
from spml_core.studies.missing.repairs import AUDITED
from spml_core.studies.missing.synthetic import LEARNERS, Experiment
from spml_core.ui import url

ARTICLE = vars(Experiment()) | {"repeats": 1, "audited": AUDITED}
SIZES = (200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000)
# Label, least, most, step, format and meaning.
SLIDERS: dict[str, tuple[str, Any, Any, Any, str, str]] = {
    "prevalence": ("Share of positives", 0.01, 0.6, 0.01, "percent", "Before 2% get any class."),
    "separation": ("Separation", 0.0, 3.0, 0.1, "%.1f", "Of the two classes. Higher is easier."),
    "noise": ("Wrong labels", 0.0, 0.5, 0.01, "percent", "Training labels flipped, both ways."),
    "seed": ("Seed", 0, 50, 1, "%d", "Draws other examples, of another difficulty."),
    "repeats": ("Repeats", 1, 10, 1, "%d", "Each hides other positives. A band shows their range."),
    "audited": ("Audit size", 50, 5000, 50, "%d", "Unlabelled examples that the audit checks."),
}
# Label, options and meaning.
CHOICES: dict[str, tuple[str, dict[Any, str], str]] = {
    "size": ("Examples", {size: f"{size:,}" for size in SIZES}, "40% of them are for testing."),
    "learner": ("Learner", LEARNERS, "Not every learner keeps its ranking: watch AUROC."),
    "mechanism": ("Positives go missing", MECHANISMS, "Hard ones look most like negatives."),
}


def choose(*left_out: str) -> dict[str, Any]:
    chosen: dict[str, Any] = {}
    keys = [key for key in (*SLIDERS, *CHOICES) if key not in left_out]
    for key, cell in zip(keys, [*st.columns(4), *st.columns(4)], strict=False):
        with cell:
            if key in SLIDERS:
                label, low, high, step, form, meaning = SLIDERS[key]
                look = {"step": step, "format": form, "help": meaning}
                chosen[key] = url.number(label, key, low, high, ARTICLE[key], **look)
            else:
                label, titles, meaning = CHOICES[key]
                look = {"format_func": titles.get, "help": meaning}
                chosen[key] = url.select(label, key, list(titles), ARTICLE[key], **look)
    st.button("Back to the article's settings", on_click=reset, icon=":material/undo:")
    return chosen


def departures(chosen: dict[str, Any]) -> list[str]:
    """The labels of the settings that are not the article's."""
    return [(SLIDERS | CHOICES)[key][0].lower() for key in chosen if chosen[key] != ARTICLE[key]]


def reset(**then: str) -> None:
    for key in ("missing", "threshold", "shown", "repair", *ARTICLE):
        st.query_params.pop(key, None)
    for key, value in then.items():
        url.put(key, value)
