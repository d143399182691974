"""The article's table and its worked examples, on numbers that the user picks."""

import pandas as pd
import streamlit as st

from spml_core.studies.missing import article
from spml_core.studies.missing.repairs import audit_c
from spml_core.ui import url
from spml_core.ui.missing.experiment import MEASURES, measures_table
from spml_core.ui.widgets import chart, messages, table

ROWS = 100


def calculators() -> None:
    for column, calculator in zip(st.columns(2, border=True), (_one_risk, _audit), strict=True):
        with column, messages():
            calculator()


def _one_risk() -> None:
    st.subheader("Repair one risk", anchor=False)
    with st.container(horizontal=True, gap="medium"):
        risk = _unit("True risk", "risk", 0.8, "One example's real chance of being positive.")
        prior = _unit("True rate", "prior", 0.2, "The share of all examples that are positive.")
        c = _unit("c", "c", 0.5, "The chance that a positive gets a label.")
    found = article.repair_one_risk(risk=risk, prior=prior, c=c)
    chart(article.one_risk(found, risk), "one-risk")
    st.markdown(
        f"A true risk of {risk:g} is learnt as c × {risk:g} = **{found.recorded_risk:.3g}**. "
        f"Prior-odds correction gives **{found.prior_odds:.3g}**, and division by c gives "
        f"**{found.divided:.3g}**."
    )


def _audit() -> None:
    st.subheader("Turn an audit into c", anchor=False)
    with st.container(horizontal=True):
        rate = url.number(
            "Labelled rate r",
            "recorded-rate",
            *(0.0, 1.0, 0.1),
            widget=st.number_input,
            step=0.01,
            format="%.4f",
            help="The share of all examples that are labelled positive.",
        )
        audited = _count("Checked", "checked", 450, "Unlabelled examples, picked at random.")
        found = _count("Found positive", "found", 50, "How many of those were in truth positive.")
    audit = audit_c(recorded_rate=rate, audited=audited, found=found)
    st.markdown(
        "An audit checks a random sample of the unlabelled examples. Here "
        f"h = {found / audited:.1%} of them are positive.\n\nSo c = r / (r + (1 − r) h) = "
        f"**{audit.c:.3f}** (95% interval {audit.c_low:.3f} to {audit.c_high:.3f}). "
        f"Do not take 1 − h = {1 - found / audited:.3f} for c."
    )


@st.fragment
def perfect_model() -> None:
    st.subheader(f"Even a perfect model: {ROWS} test examples", anchor=False)
    left, right = st.columns([3, 7], gap="medium")
    with left:
        positives = url.number("True positives", "positives", 1, ROWS - 1, 40)
        hidden = url.number("Of them, unlabelled", "hidden", 0, ROWS - 1, 20)
    with right, messages():
        found = article.judge_perfect_model(rows=ROWS, positives=positives, hidden=hidden)
        chart(article.judged_rows(ROWS, positives, hidden), "perfect-model")
        st.markdown(
            f"The model is right about every example, and scores precision "
            f"**{found.precision:.3g}**, recall **{found.recall:.3g}** and AUROC "
            f"**{found.auroc:.3g}**."
        )


def _unit(label: str, key: str, default: float, meaning: str) -> float:
    return url.number(label, key, 0.0, 1.0, default, step=0.01, help=meaning)


def _count(label: str, key: str, default: int, meaning: str) -> int:
    return url.number(label, key, 0, 10**9, default, widget=st.number_input, help=meaning)


def check_article() -> None:
    ours = article.article_table()
    checked = article.beside_published(ours)
    agreed = f"{checked.agrees.sum()} of the {len(checked)} figures"
    (st.success if checked.agrees.all() else st.warning)(
        f"Computed now, on its synthetic data, {agreed} agree with the published ones to four "
        "decimals. The slider gives the same figures, and so does `spml simulate`."
    )
    left, right = st.columns([3, 2], gap="medium")
    with left:
        measures_table(ours, "article-table")
        st.markdown(f"The true rate of positives in the test set is **{ours.true_rate[0]:.4f}**.")
    right.markdown(_claims(ours))
    with st.expander("Figure by figure, beside the published ones"):
        names = {name: title for name, (title, _) in MEASURES.items()} | {"true_rate": "True rate"}
        shown = checked.assign(measure=checked.measure.map(names)).rename(columns=str.title)
        table(shown, "article-check", placeholder="")


def _claims(ours: pd.DataFrame) -> str:
    first, last, peak = ours.iloc[0], ours.iloc[-1], ours.iloc[int(ours.precision.argmax())]
    return (
        f"- **Recall collapses**, from {first.recall:.4f} to {last.recall:.4f}.\n"
        f"- **Precision hides the damage.** It climbs from {first.precision:.4f} to "
        f"{peak.precision:.4f} at {peak.missing:.0%}, and its {last.precision:.4f} at "
        f"{last.missing:.0%} rests on {last.predicted_positives:.0f} predicted positives.\n"
        f"- **The ranking survives here.** AUROC stays between {ours.auroc.min():.4f} and "
        f"{ours.auroc.max():.4f}. Another learner or mechanism need not keep it.\n"
        f"- **The target has changed.** Mean risk ends at {last.mean_risk:.4f}, close to the "
        f"rate of labelled positives ({last.recorded_rate:.4f}) and far from the true one."
    )
