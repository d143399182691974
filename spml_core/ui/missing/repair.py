"""Every repair, under both mechanisms."""

import pandas as pd
import streamlit as st

from spml_core.studies.missing.figures.scores import REPAIRS, reliability_diagrams
from spml_core.studies.missing.mechanisms import MECHANISMS
from spml_core.studies.missing.tables import compare_repairs
from spml_core.ui.missing.controls import Settings, beside_sliders
from spml_core.ui.missing.words import MEANINGS, number
from spml_core.ui.widgets import chart, table

COLUMNS = {
    "brier": ("Brier", "The mean squared error of the predicted risk. Lower is better."),
    "calibration_error": ("Gap", "The mean distance from the diagonal above. Lower is better."),
    "recall": ("Recall", MEANINGS["recall"]),
    "mean_risk": ("Mean risk", MEANINGS["mean_risk"]),
    "c": ("c", "The chance that a positive is recorded, as this repair takes it."),
    "clipped": ("Clipped", "The share of rows whose score ÷ c was over 1, and was cut to 1."),
}


def show() -> None:
    beside_sliders(_stage, mechanism=False, audit=True)


def _stage(settings: Settings) -> None:
    missing, audited = settings.missing, settings.audited
    both = {title: settings.but(mechanism=name).experiment for name, title in MECHANISMS.items()}
    tables = {
        title: compare_repairs(each, missing, threshold=settings.threshold, audited=audited)
        for title, each in both.items()
    }
    random, hard = (each.set_index("repair").to_dict("index") for each in tables.values())
    st.markdown(
        f"Dividing by the known c = {random['known-c']['c']:.2f} takes mean risk from "
        f"{random['none']['mean_risk']:.3f} to **{random['known-c']['mean_risk']:.3f}** when "
        f"positives are missed at random, and to **{hard['known-c']['mean_risk']:.3f}** when "
        f"hard ones are missed more often. The true rate is "
        f"**{random['none']['true_rate']:.3f}**. "
        "A repair has worked if its line follows the diagonal.",
        help="c is the chance that a true positive is recorded. If it is the same for all, "
        "the model learns c × risk, and dividing by c undoes that.",
    )
    chart(reliability_diagrams(tables), "reliability")
    _table(pd.concat(tables, names=["mechanism"]).reset_index(level=0).drop(columns="reliability"))
    st.markdown(_notes(random))


def _table(repairs: pd.DataFrame) -> None:
    columns = {
        name: st.column_config.NumberColumn(title, format="%.3f", help=meaning)
        for name, (title, meaning) in COLUMNS.items()
    }
    table(
        repairs.assign(repair=[REPAIRS[name][0] for name in repairs.repair]),
        "repairs",
        column_order=["mechanism", "repair", *columns],
        column_config=columns | {"mechanism": "Missed", "repair": "Repair"},
        placeholder="",
        height="content",
        row_height=26,
    )


def _notes(random: dict[object, dict[object, float]]) -> str:
    audit = random["audit"]
    return (
        f"On this synthetic data, with positives missed at random:\n"
        f"- **Division** rescales scores and never improves their order. It clips "
        f"{random['known-c']['clipped']:.1%} of the rows, and the model's own errors remain: the "
        f"Brier score is {number(random['known-c']['brier'])}, against "
        f"{number(random['complete']['brier'])} with no label missing. A logistic curve "
        "cannot level off at c, so try gradient boosting too.\n"
        f"- **Elkan and Noto's estimate**, the mean score of held-out recorded positives, is "
        f"{random['elkan-noto']['c']:.2f}. It needs no new labels, but runs low where the classes "
        "overlap: raise the separation.\n"
        f"- **The audit** puts c at {audit['c']:.2f} (95% interval {audit['c_low']:.2f} to "
        f"{audit['c_high']:.2f}). More rows narrow the interval. It trusts the recorded "
        "positives, so label noise misleads it.\n"
        f"- **Prior-odds correction** is told the true rate, and gives a mean risk of "
        f"{random['prior-odds']['mean_risk']:.3f}. It is made for negatives that were sampled "
        "away, not for positives that hide among them."
    )
