"""The settings of the synthetic experiment, which fit new models when they change."""

from typing import Any

import streamlit as st

from spml_core.bias.hiding import MECHANISMS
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


def read(*left_out: str) -> dict[str, Any]:
    """From the URL, so that they hold while their controls are put away."""
    chosen = {key: url.bounded(key, at[1], at[2], ARTICLE[key]) for key, at in SLIDERS.items()}
    chosen |= {key: url.one_of(key, list(CHOICES[key][1]), ARTICLE[key]) for key in CHOICES}
    return {key: value for key, value in chosen.items() if key not in left_out}


def controls(chosen: dict[str, Any]) -> None:
    for key in chosen:
        if key in SLIDERS:
            label, low, high, step, form, meaning = SLIDERS[key]
            url.number(label, key, low, high, ARTICLE[key], step=step, format=form, help=meaning)
        else:
            label, titles, meaning = CHOICES[key]
            url.select(label, key, list(titles), ARTICLE[key], format_func=titles.get, help=meaning)
    st.button("The article's settings", on_click=reset, icon=":material/undo:")


def departures(chosen: dict[str, Any]) -> list[str]:
    """The labels of the settings that are not the article's."""
    return [(SLIDERS | CHOICES)[key][0].lower() for key in chosen if chosen[key] != ARTICLE[key]]


def reset(**then: str) -> None:
    for key in ("missing", "threshold", "shown", "repair", *ARTICLE):
        st.query_params.pop(key, None)
    for key, value in then.items():
        url.put(key, value)
