"""The loop's model: the button that trains it, and what it is worth."""

from functools import partial

import streamlit as st

from spml_core.studies.answers import figures, review, team_bias
from spml_core.studies.answers.retraining import default_model
from spml_core.studies.answers.simulated import can_simulate
from spml_core.studies.predict import figures as quality_figures
from spml_core.text import escape_markdown
from spml_core.training.models import MODELS
from spml_core.ui import context, jobs, url, widgets
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

QUALITY = "Quality"
_SHARE = st.column_config.NumberColumn


def watch() -> bool:
    return bool(jobs.watch(jobs.of_dataset("train", "extract")))


def chosen_run(store: Store) -> Run | None:
    """The newest, unless a link names another."""
    key = st.query_params.get("run")
    known = key in {run.key for run in review.reviewable(store.all(Run))}
    return context.lab().loop_run(store.name, key if known else None)


def start(store: Store) -> None:
    """Before there is any run."""
    if watch():
        return
    if can_simulate(store):
        st.info(
            "This dataset is fully labelled. Here it plays a team that named one class in each "
            "image, and a simulated annotator can answer for you."
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        place = st.container(width="content")
        learning = [name for name, model in MODELS.items() if model.learns]
        model = url.select("Model", "model", learning, default_model(store), width=180)
    with widgets.messages():
        plan = context.lab().plan_retraining(store.name, model=model, scheduler=context.scheduler())
        st.caption(escape_markdown(f"{MODELS[model].help} {plan.describe()}"))
        if place.button("Train a first model", type="primary", icon=":material/play_arrow:"):
            context.lab().start(plan)
            st.rerun()


def retrain(store: Store, run: Run) -> None:
    if watch():
        return
    plan = context.lab().plan_retraining(store.name, run=run.key)
    behind = plan.runs[0].identity != run.spec.identity
    with st.container(horizontal=True, vertical_alignment="center"):
        # In callbacks, since a click on a photograph may cut a drawing of the page short.
        st.button(
            "Train on the newest answers",
            type="primary",
            icon=":material/play_arrow:",
            disabled=not behind,
            help=escape_markdown(plan.describe()) if behind else "It has seen every answer.",
            on_click=partial(_train, store, run),
        )
        if can_simulate(store):
            st.button(
                "Let a simulated annotator play a round",
                icon=":material/smart_toy:",
                help="It answers from the true labels: first a pilot, then questions.",
                on_click=partial(_train, store, run, simulate=True),
            )
        st.caption(escape_markdown(review.run_title(store, run)))


def _train(store: Store, run: Run, *, simulate: bool = False) -> None:
    lab = context.lab()
    with widgets.messages():
        if simulate:
            lab.simulate_round(store.name, run=run.key)
            url.put("section", QUALITY)
        plan = lab.plan_retraining(store.name, run=run.key, scheduler=context.scheduler())
        if not lab.start(plan):
            lab.retrain(store.name, run=run.key)  # it is stored, and only becomes the newest
        for key in ("run", "class"):
            st.query_params.pop(key, None)


def quality(store: Store, run: Run) -> None:
    lab = context.lab()
    found = lab.quality(store.name, run=run.key)
    history = lab.quality_history(store.name, run=run.key)
    (st.info if found.basis == "guess" else st.markdown)(escape_markdown(found.describe()))
    if history[["f1", "true_f1"]].notna().any(axis=None):
        widgets.chart(quality_figures.against_answers(history), "quality")
        st.caption(
            "F1 joins precision (how many of the model's labels are right) and recall (how many "
            "true labels it finds), from 0 to 1. Every point uses today's pilot, so the points "
            "share their luck, and a gain can be real where the intervals overlap."
        )
    if len(bias := lab.team_bias(store.name, run=run.key)):
        st.subheader("Your team's bias", anchor=False)
        st.markdown(escape_markdown(team_bias.describe_bias(bias)))
        widgets.chart(figures.team_bias(bias), "team-bias")
    with st.expander("Each class"):
        table = found.classes.merge(bias, "left", "class") if len(bias) else found.classes
        shares = ("prevalence", "threshold", "named_share", "low", "high", "unbiased_share")
        widgets.table(table, "classes", column_config=dict.fromkeys(shares, _SHARE(format="%.2f")))
    context.link("predict", "Tag new photographs with it")
