"""The cheapest plan under each bias, the curves, the tables behind them, and a plan's lists."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import streamlit as st

from spml_core.studies.budget import cheapest, costs, figures
from spml_core.studies.budget.cheapest import Recommendation
from spml_core.studies.budget.curve import Budget
from spml_core.tagging import review
from spml_core.tagging.current_model import run_title
from spml_core.text import counted, escape_markdown, to_csv
from spml_core.ui import context, url, widgets
from spml_core.ui.answers.listing import labels_to_check
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

_NUMBER = st.column_config.NumberColumn
_PLAN: dict[str, Any] = {
    "bias": st.column_config.TextColumn(
        "Bias", help="`none` trains on the fully labelled images alone; `full` labels them all."
    ),
    "loss": "Loss",
    "full_fraction": None,  # in the download alone
    "full_images": _NUMBER("Full images", format="localized"),
    "single_labels": _NUMBER("Single labels", format="localized"),
    "checked_answers": _NUMBER("Checked answers", format="localized"),
    "hours": _NUMBER("Hours", format="%.1f", help="With the validation images."),
}
_TEST: dict[str, Any] = {
    "seeds": "Seeds",
    "test_map": _NUMBER("Test mAP", format="%.1f", help="The mean over seeds."),
    "test_deviation": _NUMBER("±", format="%.1f", help="The standard deviation over seeds."),
}
_VALIDATION: dict[str, Any] = {
    "val_map": _NUMBER("Validation mAP", format="%.1f"),
    "margin": _NUMBER("Margin", format="%.1f", help="By which it must clear the target."),
}
_EQUAL: dict[str, Any] = {
    "seeds": None,
    "equal_full_images": _NUMBER("Or full images", format="localized", help="In the same hours."),
    "equal_test_map": _NUMBER("Their mAP", format="%.1f"),
    "equal_test_deviation": _TEST["test_deviation"],
    "advantage": _NUMBER("Gain", format="%+.1f", help="In test mAP. Above 0, single labels pay."),
}
_HEADLINES = {
    "not enough evidence": "Not enough evidence",
    "not reached": "No measured plan reaches it",
}


def quote(store: Store, shares: Sequence[float], prices: costs.Prices, validation: str) -> None:
    st.subheader("What each share would cost", anchor=False)
    st.caption(
        "A random share of the training images is labelled fully, and the rest get one label each. "
        "Enter your own annotators' seconds. Measuring the curve shows what each share buys in "
        "mAP, the score of a model's ranking, from 0 to 100."
    )
    widgets.chart(figures.quote(costs.quote(store, shares, prices, validation)), "quote")


def choose_target(plans: pd.DataFrame) -> float:
    return url.number(
        "Target mAP",
        "target",
        0.0,
        100.0,
        cheapest.default_target(plans),
        widget=st.number_input,
        step=1.0,
        format="%g",
        help="The mean average precision that your model needs, from 0 to 100. It starts at "
        f"{cheapest.DEFAULT_TARGET:.0%} of the best on validation.",
        width=150,
    )


def cards(answers: list[Recommendation]) -> None:
    for start in range(0, len(answers), 2):
        for column, answer in zip(st.columns(2), answers[start:], strict=False):
            with column.container(border=True, gap="xsmall", height="stretch"):
                _card(answer)


def _card(answer: Recommendation) -> None:
    condition = f"If your annotators' bias is **{escape_markdown(answer.bias)}**"
    if plan := answer.plan:
        st.markdown(f"{condition}: :green-badge[**{plan['hours']:,.1f} hours**]")
        st.markdown(
            f"{escape_markdown(cheapest.advice(plan))} "
            f"Test mAP **{plan['test_map']:.1f}** ± {plan['test_deviation']:.1f}."
        )
    else:
        st.markdown(f"{condition}: :orange-badge[**{_HEADLINES[answer.verdict]}**]")
    st.caption(escape_markdown(answer.reason))


def curves(budget: Budget) -> None:
    plans, (left, right) = budget.plans, st.columns(2)
    with left:
        widgets.chart(figures.against_share(plans), "against-share")
    with right:
        chosen = [answer.plan for answer in budget.answers if answer.plan]
        widgets.chart(figures.against_cost(plans, chosen), "against-cost")
    st.caption(
        f"{escape_markdown(budget.study)}. {_points(plans['seeds'])} Only the points are measured. "
        "Hours include the validation images, not the test images."
        + " A ring marks the cheapest plan that reaches the target on validation."
        * bool(chosen)
    )
    with st.expander("When does a plan reach the target?"):
        st.markdown(cheapest.RULE)
    context.link("annotators", "Find out which bias your annotators have")


def _points(seeds: "pd.Series[int]") -> str:
    fewest, most = seeds.min(), seeds.max()
    if most == 1:
        return "Each point is one run, so its spread is unknown."
    count = most if fewest == most else f"{fewest} to {most}"
    return f"Each point is the mean over {count} seeds, with a bar for their standard deviation."


def equal_cost(plans: pd.DataFrame) -> None:
    mixed = plans[plans["biased"]].sort_values(["bias", "loss", "hours"])
    gain, possible = mixed["advantage"].dropna(), mixed["equal_fraction"].notna()
    words = "The same hours could buy full labels for fewer images, and none for the rest."
    if len(gain):
        words += (
            f" Single labels have the higher test mAP in **{(gain > 0).sum()} of {len(gain)}** "
            f"measured comparisons. Their gain runs from {gain.min():+.1f} to {gain.max():+.1f}."
        )
    if alone := int((~possible).sum()):
        words += f" For {counted(alone, 'plan')} those hours buy too few images to compare."
    st.markdown(words)
    if waiting := int(possible.sum()) - len(gain):
        st.info(
            f"At these seconds, {waiting} of {possible.sum()} comparisons are not measured yet."
        )
    _table(mixed, "equal-cost", _PLAN | _TEST | _EQUAL)


def every_plan(plans: pd.DataFrame) -> None:
    st.caption("Cheapest first.")
    _table(plans, "plans", _PLAN | _VALIDATION | _TEST)


def lists(store: Store, runs: list[Run], advice: Sequence[Recommendation] = ()) -> None:
    """What to give annotators, by one of these runs: at first, a recommended plan's."""
    by_key = {run.key: run for run in review.reviewable(runs) if not run.spec.study.checked}
    plans = {each.plan["run"]: each.plan for each in advice if each.plan}
    advised = [key for key in plans if key in by_key]
    keys = list(dict.fromkeys([*advised, *by_key]))

    def title(key: str) -> str:
        return "Recommended: " * (key in advised) + run_title(store, by_key[key])

    # A choice holds until the recommendation changes.
    if st.session_state.setdefault("advised", keys[0]) != keys[0]:
        st.session_state["advised"] = keys[0]
        url.put("run", keys[0])
    key, lab = url.select("Model that asks", "run", keys, format_func=title), context.lab()
    if by_key[key].spec.full_fraction:
        widgets.download(
            "Images to label fully (CSV)",
            lambda: to_csv(lab.images_to_label(store.name, key)),
            "images-to-label.csv",
        )
    labels_to_check(store, by_key[key], plans.get(key, {}).get("per_class") or review.PER_CLASS)


def _table(plans: pd.DataFrame, name: str, columns: dict[str, Any]) -> None:
    widgets.table(plans[list(columns)], name, column_config=columns, placeholder="–")
