"""Positives missing from the test labels, next to the training experiment."""

import pandas as pd
import streamlit as st

from spml_core.studies.missing.article import judge_perfect_model
from spml_core.studies.missing.figures.curves import evaluation_figure
from spml_core.studies.missing.figures.examples import judged_rows
from spml_core.ui import url
from spml_core.ui.missing.controls import Settings, beside_sliders
from spml_core.ui.missing.words import GLOSSARY, change, curves_table
from spml_core.ui.widgets import chart, messages

ROWS = 100


def show() -> None:
    beside_sliders(_stage)
    _perfect_model()


def _stage(settings: Settings) -> None:
    before, judged = settings.complete(), settings.chosen("evaluation")
    trained = settings.chosen()
    st.markdown(
        f"Keep the model, and hide **{settings.missing:.0%}** of the *test* positives: "
        f"precision {change(before.precision, judged.precision)}, recall "
        f"{change(before.recall, judged.recall)} and AUROC "
        f"{change(before.auroc, judged.auroc)}. Hide them in *training* instead, and precision "
        f"{change(before.precision, trained.precision)} while recall "
        f"{change(before.recall, trained.recall)}.",
        help=GLOSSARY,
    )
    curves = {f"Missing in {at}": settings.curves(at) for at in ("training", "evaluation")}
    chart(evaluation_figure(curves, settings.missing), "evaluation-curves")
    st.caption(
        "Synthetic data. A hidden test positive that the model finds is counted as a mistake. "
        "Under random omission that multiplies precision by c and leaves recall alone, apart "
        "from sampling noise."
    )
    joined = pd.concat(curves, names=["experiment"]).reset_index(level=0)
    curves_table(joined, "missing-in-evaluation", "experiment")


@st.fragment
def _perfect_model() -> None:
    st.subheader(f"Even a perfect model: {ROWS} test rows", anchor=False)
    left, right = st.columns([3, 7], gap="medium")
    with left:
        positives = url.number("True positives", "positives", 1, ROWS - 1, 40)
        hidden = url.number("Of them, labelled negative", "hidden", 0, ROWS - 1, 20)
    with right, messages():
        found = judge_perfect_model(rows=ROWS, positives=positives, hidden=hidden)
        st.markdown(
            f"The model is right about every row, yet it scores precision "
            f"**{round(found['precision'], 3)}**, recall **{round(found['recall'], 3)}** and "
            f"AUROC **{round(found['auroc'], 3)}**."
        )
        chart(judged_rows(ROWS, positives, hidden), "perfect-model")
