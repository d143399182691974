"""The annotators' times, what to measure, and the button that measures it."""

from typing import Any

import streamlit as st

from spml_core.errors import UserError
from spml_core.pipeline.feature_sets import feature_choices
from spml_core.pipeline.labels import biases
from spml_core.pipeline.labels.drawing import SEEDS
from spml_core.plugins import all_losses
from spml_core.studies.budget import curve
from spml_core.studies.budget.costs import LEAST_SECONDS, MOST_SECONDS, Prices
from spml_core.studies.budget.curve import CURVE, BudgetPlan
from spml_core.tagging.review import PER_CLASS_CHOICES
from spml_core.text import escape_markdown
from spml_core.training.protocols import PROTOCOLS
from spml_core.ui import context, jobs, url
from spml_core.ui.bias_options import choose_biases, choose_options, explain_unavailable
from spml_core.workspace.store import Store

NEW_STUDY = "Choose features and protocol"
PERCENTAGES = (0.0, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 50.0, 75.0)


def choose_prices() -> Prices:
    return Prices(
        _seconds("Seconds per single label", "single", Prices.single, "name one class in an image"),
        _seconds("Seconds per full image", "full", Prices.full, "mark every class in an image"),
        _seconds("Seconds per yes or no", "answer", Prices.answer, "check one suggested label"),
    )


def choose_runs(store: Store, prices: Prices) -> dict[str, Any]:
    reasons = biases.availability(store, biases.BiasOptions(plugin=context.plugin()))
    studies = curve.studies(store)
    with st.container(horizontal=True):
        names = choose_biases(reasons, CURVE.biases or ())
        losses = url.multiselect(
            "Losses",
            "losses",
            list(all_losses(context.plugin())),
            CURVE.losses,
            help="How training treats the unknown labels of images that have only one.",
        )
    of_biases = choose_options(names)
    shares = _choose_shares()
    per_class = url.numbers(
        "Questions of each class",
        "per_class",
        PER_CLASS_CHOICES,
        curve.CHECKS,
        help="Plans in which annotators also check the model's likeliest missing labels.",
    )
    features, protocol = None, None
    with st.container(horizontal=True):
        seeds = url.numbers("Seeds", "seeds", range(10), SEEDS)
        title = NEW_STUDY
        if studies:
            meaning = "Features and protocol. Runs of different studies never share a curve."
            title = url.select("Study", "study", [*studies, NEW_STUDY], help=meaning)
        if title == NEW_STUDY:
            features = url.select("Features", "features", feature_choices(store))
            protocol = url.select("Protocol", "protocol", list(PROTOCOLS))
    explain_unavailable(reasons)
    return dict(
        losses=losses,
        biases=names,
        seeds=seeds,
        full_fractions=shares,
        features=features,
        protocol=protocol,
        study=title if title in studies else None,
        scheduler=context.scheduler(),
        per_class=per_class,
        single_seconds=prices.single,
        full_seconds=prices.full,
        answer_seconds=prices.answer,
        options=of_biases,
    )


def measure(plan: BudgetPlan, *, begun: bool) -> None:
    """The jobs under way, and a button for whatever is neither stored nor queued."""
    active = jobs.watch(
        jobs.of_dataset("train", "check", "extract"), news=lambda: len(plan.finished())
    )
    rest = plan.unqueued(context.queue(), active)
    if not rest.todo():
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        label = "Measure what is missing" if begun else "Measure the curve"
        if st.button(label, type="primary", icon=":material/play_arrow:"):
            context.lab().start(rest)
            st.rerun()
        st.caption(escape_markdown(rest.describe()))


def _seconds(label: str, key: str, default: float, task: str) -> float:
    return url.number(
        label,
        f"{key}_seconds",
        LEAST_SECONDS,
        MOST_SECONDS,
        default,
        widget=st.number_input,
        step=1.0,
        format="%g",
        help=f"How long your annotators take to {task}. {default:g} is only an example: time them.",
        width=175,
    )


def _choose_shares() -> list[float]:
    chosen = url.numbers(
        "Shares to label fully (%)",
        "shares",
        PERCENTAGES,
        [100 * share for share in CURVE.full_fractions],
        unit="%",
        help="Of the training images; the others get one label each. Type a number to add it.",
    )
    for percent in chosen:
        if not 0 <= percent <= 100:
            raise UserError(f"A share to label fully lies from 0 to 100%, not at {percent:g}%.")
    return [round(percent / 100, 8) for percent in chosen]
