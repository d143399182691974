"""Positives missed at random, against hard ones missed more often."""

import pandas as pd
import streamlit as st

from spml_core.studies.missing.figures.curves import mechanism_figure
from spml_core.studies.missing.mechanisms import MECHANISMS
from spml_core.studies.missing.tables import recorded_by_difficulty
from spml_core.ui.missing.controls import Settings, beside_sliders
from spml_core.ui.missing.words import GLOSSARY, change, curves_table
from spml_core.ui.widgets import chart


def show() -> None:
    beside_sliders(_stage, mechanism=False)


def _stage(settings: Settings) -> None:
    both = {title: settings.but(mechanism=name) for name, title in MECHANISMS.items()}
    random, hard = (each.chosen() for each in both.values())
    groups = {
        title: recorded_by_difficulty(each.experiment, settings.missing)
        for title, each in both.items()
    }
    c = groups[MECHANISMS["hard"]].c
    st.markdown(
        f"Both leave **{settings.missing:.0%}** of the training positives unlabelled. When hard "
        f"ones are missed more often, {c.iloc[0]:.0%} of the easiest fifth are recorded and "
        f"{c.iloc[-1]:.0%} of the hardest. Compared with random omission, AUROC then "
        f"{change(random.auroc, hard.auroc)} and recall {change(random.recall, hard.recall)}.",
        help=GLOSSARY,
    )
    curves = {title: each.curves() for title, each in both.items()}
    chart(mechanism_figure(curves, settings.missing, groups), "mechanisms")
    st.caption(
        "Synthetic data; each panel has its own scale. A positive is hard if a logistic "
        "regression that knows every label gives it a low score. A model that sees all the "
        "easy ones stays sure of those, which props up its recall, and never learns the rest. "
        "No single c describes that."
    )
    joined = pd.concat(curves, names=["mechanism"]).reset_index(level=0)
    curves_table(joined, "mechanisms", "mechanism")
