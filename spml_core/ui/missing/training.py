"""Positives missing from the training labels."""

import pandas as pd
import streamlit as st

from spml_core.studies.missing import tables as lab
from spml_core.studies.missing.figures.curves import training_figure
from spml_core.studies.missing.figures.panels import Panel
from spml_core.studies.missing.figures.scores import score_histogram, trade_off
from spml_core.text import to_csv
from spml_core.ui.missing.controls import Settings, beside_sliders
from spml_core.ui.missing.words import GLOSSARY, change, curves_table
from spml_core.ui.widgets import chart, download


def show() -> None:
    beside_sliders(_stage)


def _stage(settings: Settings) -> None:
    chosen = settings.chosen()
    st.markdown(_finding(settings, chosen), help=GLOSSARY)
    curves = settings.curves()
    chart(training_figure(curves, chosen, _look_closer(settings, chosen)), "training")
    st.caption(
        "Synthetic data; the test labels stay complete. Lines are means over the repeats and "
        "bands their range. The dots and the small charts are one model, at your share and "
        "threshold; the dotted curves have no label missing. The model learns whether a "
        "positive was *recorded*, so its scores shrink: lower the threshold and see how much "
        "recall comes back."
    )
    curves_table(curves, "missing-in-training")
    download(
        "This model's test scores",
        lambda: to_csv(lab.scored_rows(settings.experiment, settings.missing)),
        "scores.csv",
        type="tertiary",
    )


def _finding(settings: Settings, after: pd.Series) -> str:
    before = settings.but(noise=0.0).complete()
    cause = f"With **{after.missing:.0%}** of the training positives unlabelled"
    if settings.experiment.noise:
        cause += f" and {settings.experiment.noise:.0%} of the labels flipped"
    return (
        f"{cause}, recall {change(before.recall, after.recall)}, "
        f"precision {change(before.precision, after.precision)}, "
        f"and AUROC {change(before.auroc, after.auroc)}. "
        f"Mean predicted risk is **{after.mean_risk:.3f}**, where the true rate is "
        f"{after.true_rate:.3f} and the recorded rate {after.recorded_rate:.3f}."
    )


def _look_closer(settings: Settings, chosen: pd.Series) -> list[Panel]:
    experiment, missing = settings.experiment, settings.missing
    curves = lab.operating_points(experiment, missing), lab.operating_points(experiment, 0.0)
    return [
        score_histogram(lab.score_histogram(experiment, missing), settings.threshold),
        trade_off(*curves, chosen, x="false_positive_rate", y="recall", title="ROC curve"),
        trade_off(*curves, chosen, x="recall", y="precision", title="Precision–recall"),
    ]
