"""The arithmetic of repairs, on numbers that the user picks."""

import streamlit as st

from spml_core.studies.missing.article import repair_one_risk
from spml_core.studies.missing.figures.examples import audit_interval, one_risk
from spml_core.studies.missing.repairs import audit_c
from spml_core.ui import url
from spml_core.ui.widgets import chart, messages


def show() -> None:
    for column, calculator in zip(st.columns(2, border=True), (_one_risk, _audit), strict=True):
        with column, messages():
            calculator()


def _one_risk() -> None:
    st.subheader("Repair one risk", anchor=False)
    first, second, third = st.columns(3)
    with first:
        risk = _unit("True risk", "risk", 0.8, "One row's real chance of being positive.")
    with second:
        prior = _unit("True prior", "prior", 0.2, "The share of all rows that are positive.")
    with third:
        c = _unit("c", "c", 0.5, "The chance that a positive is recorded.")
    found = repair_one_risk(risk=risk, prior=prior, c=c)
    q, by_odds, divided = found["recorded_risk"], found["prior_odds"], found["divided"]
    st.markdown(
        f"A true risk of {risk:g} is learnt as c × {risk:g} = **{q:.3g}**. Prior-odds correction "
        f"gives **{by_odds:.3g}**, and division by c gives **{divided:.3g}**."
    )
    chart(one_risk({"none": q, "prior-odds": by_odds, "known-c": divided}, risk), "one-risk")


def _audit() -> None:
    st.subheader("Turn an audit into c", anchor=False)
    first, second, third = st.columns(3)
    with first:
        rate = url.number(
            "Recorded rate",
            "recorded-rate",
            *(0.0, 1.0, 0.1),
            widget=st.number_input,
            step=0.01,
            format="%.4f",
            help="r: the share of all rows that are labelled positive.",
        )
    with second:
        audited = _count("Checked", "checked", 450, "Recorded negatives, picked at random.")
    with third:
        found = _count("Found positive", "found", 50, "How many of those were in truth positive.")
    audit = audit_c(recorded_rate=rate, audited=audited, found=found)
    st.markdown(
        f"h = {found / audited:.1%} of the recorded negatives are positive, so c = r / (r + "
        f"(1 − r) h) = **{audit.c:.3f}** (95% interval {audit.c_low:.3f} to {audit.c_high:.3f}). "
        f"Do not take 1 − h = {1 - found / audited:.3f} for c."
    )
    chart(audit_interval(**vars(audit)), "audit-interval")


def _unit(label: str, key: str, default: float, meaning: str) -> float:
    return url.number(label, key, 0.0, 1.0, default, step=0.01, help=meaning)


def _count(label: str, key: str, default: int, meaning: str) -> int:
    return url.number(label, key, 0, 10**9, default, widget=st.number_input, help=meaning)
