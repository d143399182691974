"""The sliders that the synthetic experiments share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import streamlit as st

from spml_core.studies.missing.experiment import Experiment
from spml_core.studies.missing.learners import LEARNERS
from spml_core.studies.missing.mechanisms import MECHANISMS
from spml_core.studies.missing.tables import ARTICLE, CURVE_RATES, simulate
from spml_core.ui import url
from spml_core.ui.widgets import messages

KEYS = ("missing", "threshold", "repeats", "audited", *vars(ARTICLE))
SIZES = (200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000)


@dataclass(frozen=True)
class Settings:
    experiment: Experiment
    missing: float
    threshold: float
    repeats: int
    audited: int

    def but(self, **changes: Any) -> "Settings":
        """The same sliders, on a changed experiment."""
        return replace(self, experiment=replace(self.experiment, **changes))

    def curves(self, where: str = "training") -> pd.DataFrame:
        with st.spinner("Fitting a model for each share"):
            return simulate(
                self.experiment,
                CURVE_RATES,
                threshold=self.threshold,
                repeats=self.repeats,
                where=where,
            )

    def chosen(self, where: str = "training") -> pd.Series:
        table = simulate(self.experiment, [self.missing], threshold=self.threshold, where=where)
        return table.iloc[0]

    def complete(self) -> pd.Series:
        return replace(self, missing=0.0).chosen()


def beside_sliders(
    stage: Callable[[Settings], None], *, mechanism: bool = True, audit: bool = False
) -> None:
    """Draw the sliders, and to their right what `stage` makes of their values."""
    left, right = st.columns([3, 7], gap="medium")
    top, body = left.container(), right.container()
    with left:
        experiment, repeats, audited = _slow_sliders(mechanism, audit)

    @st.fragment  # The two sliders that must feel instant redraw nothing but the stage.
    def explore() -> None:
        with top:
            missing, threshold = _quick_sliders()
        with body, messages():
            stage(Settings(experiment, missing, threshold, repeats, audited))

    explore()


def reset() -> None:
    for key in KEYS:
        st.query_params.pop(key, None)


def _quick_sliders() -> tuple[float, float]:
    missing = url.number(
        "**Positives left unlabelled**",
        "missing",
        *(0.0, 1.0, 0.5),
        step=0.05,
        format="percent",
        help="True positives that nobody recorded, so that they count as negatives. "
        "The share that is recorded is called c.",
    )
    threshold = url.number(
        "**Threshold**",
        "threshold",
        *(0.0, 1.0, 0.5),
        step=0.01,
        help="A row is predicted positive when its predicted risk is at least this.",
    )
    return missing, threshold


def _slow_sliders(with_mechanism: bool, with_audit: bool) -> tuple[Experiment, int, int]:
    cells = iter([cell for _ in range(3) for cell in st.columns(2)])
    with next(cells):
        prevalence = url.number(
            "Prevalence",
            "prevalence",
            *(0.01, 0.6, ARTICLE.prevalence),
            step=0.01,
            format="percent",
            help="The share of positives. A few rows then get a random class, as in the article, "
            "so the true rate differs a little.",
        )
    with next(cells):
        separation = url.number(
            "Separation",
            "separation",
            *(0.0, 3.0, ARTICLE.separation),
            step=0.1,
            format="%.1f",
            help="How far apart the classes lie. Higher is easier.",
        )
    with next(cells):
        size = url.select(
            "Sample size",
            "size",
            SIZES,
            ARTICLE.size,
            widget=st.select_slider,
            format_func="{:,}".format,
            help="Synthetic rows, for training and testing together.",
        )
    with next(cells):
        seed = url.number(
            "Seed", "seed", 0, 50, ARTICLE.seed, help="Draws other rows, of another difficulty."
        )
    with next(cells):
        noise = url.number(
            "Label noise",
            "noise",
            *(0.0, 0.5, ARTICLE.noise),
            step=0.01,
            format="percent",
            help="Training labels that are flipped, in both directions. Labels can be complete "
            "and still wrong: try this with none left unlabelled.",
        )
    repeats, audited = 5, 500
    with next(cells):
        if with_audit:
            hint = "Recorded negatives whose true label is looked up, to estimate c."
            audited = url.number("Audit rows", "audited", 50, 5000, audited, step=50, help=hint)
        else:
            hint = "Each repeat hides other positives. A band is the range over the repeats."
            repeats = url.number("Repeats", "repeats", 1, 10, repeats, help=hint)
    learner = url.select(
        "Learner",
        "learner",
        list(LEARNERS),
        format_func=lambda name: LEARNERS[name].title,
        help="Not every learner keeps its ranking when labels go missing: watch AUROC.",
    )
    mechanism = ARTICLE.mechanism
    if with_mechanism:
        mechanism = url.select(
            "Positives go missing",
            "mechanism",
            list(MECHANISMS),
            format_func=MECHANISMS.get,
            help="Hard positives are those that look most like negatives.",
        )
    st.button(
        "Back to the article's settings", on_click=reset, type="tertiary", icon=":material/undo:"
    )
    experiment = Experiment(
        prevalence=prevalence,
        separation=separation,
        size=size,
        seed=seed,
        learner=learner,
        mechanism=mechanism,
        noise=noise,
    )
    return experiment, repeats, audited
