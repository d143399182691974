"""The loop's model: the button that trains it, and what it is worth."""

from functools import partial

import streamlit as st

from spml_core.tagging import figures as quality_figures
from spml_core.tagging import review
from spml_core.tagging.answers import figures, team_bias
from spml_core.tagging.answers.recording import can_simulate
from spml_core.tagging.quality import Quality
from spml_core.tagging.retraining import default_model
from spml_core.text import escape_markdown
from spml_core.ui import context, jobs, url, widgets
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

PILOT, QUESTIONS, QUALITY, ANSWERS = "Pilot", "Questions", "Quality", "Answers"
_SHARE = partial(st.column_config.NumberColumn, format="%.2f")
_COLUMNS = {
    "class": "Class",
    "prevalence": _SHARE("Share of images"),
    "threshold": _SHARE("Threshold"),
    "positives": "In fully labelled images",
    "images": None,
    "named_share": _SHARE("Named when present"),
    "low": _SHARE("From"),
    "high": _SHARE("To"),
    "unbiased_share": _SHARE("With no bias"),
    "verdict": "Verdict",
}


def watch() -> bool:
    return bool(jobs.watch(jobs.of_dataset("train", "extract")))


def chosen_run(store: Store) -> Run | None:
    """The newest, unless a link names another."""
    key = st.query_params.get("run")
    known = key in {run.key for run in review.reviewable(store.all(Run))}
    return context.lab().loop_run(store.name, key if known else None)


def start(store: Store) -> None:
    """Before there is any run."""
    model, row = default_model(store), st.container(horizontal=True, vertical_alignment="center")
    button = row.container(width="content")
    with row:
        if model != "linear" and not store.dataset.synthetic:
            reads = "Then a larger model, which reads the names too, tags better. It is slower."
            usual = model == "regions-names"
            named = url.toggle("The class names are everyday words", "names", usual, help=reads)
            model = "regions-names" if named else "regions"
        if can_simulate(store):
            context.link("datasets", "Or add your own photographs", section="Add your own")
    with widgets.messages():
        plan = context.lab().plan_retraining(store.name, model=model, scheduler=context.scheduler())
        played = "This dataset is fully labelled, so it stands in with one label an image. "
        st.caption(played * can_simulate(store) + escape_markdown(plan.describe()))
        if button.button("Train a first model", type="primary", icon=":material/play_arrow:"):
            context.lab().start(plan)
            st.rerun()


def retrain(store: Store, run: Run) -> None:
    """In callbacks, since a click on a photograph may cut a drawing of the page short."""
    plan = context.lab().plan_retraining(store.name, run=run.key)
    if plan.runs[0].identity != run.spec.identity:
        st.button(
            "Train on the newest answers",
            type="primary",
            icon=":material/play_arrow:",
            help=escape_markdown(plan.describe()),
            on_click=partial(_train, store, run),
        )
    if can_simulate(store):
        st.button(
            "Let a simulated annotator answer",
            icon=":material/smart_toy:",
            help="It answers from the true labels: first the pilot, then a round of questions.",
            on_click=partial(_train, store, run, simulate=True),
        )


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


def verdict(found: Quality) -> None:
    """How far to trust a model's tags, and the way to find that out."""
    with st.container(horizontal=True, vertical_alignment="center"):
        icon = ":material/verified:" if found.f1 else ":orange[:material/warning:]"
        st.markdown(f"{icon} {escape_markdown(found.verdict())}", width="stretch")
        if not found.f1:
            context.link("check_labels", "Label a pilot", section=PILOT)


def quality(store: Store, run: Run) -> None:
    lab = context.lab()
    found = lab.quality(store.name, run=run.key)
    verdict(found)
    st.caption(escape_markdown(f"{found.grounds()} Model: {found.title}."))
    context.link("predict", "Tag new photographs with it")
    history = lab.quality_history(store.name, run=run.key)
    if len(history.dropna(subset=["f1", "true_f1"], how="all")) > 1:
        widgets.chart(quality_figures.against_answers(history), "quality")
        st.caption(
            "F1 joins how many of the tags are right and how many are found, from 0 to 1. Every "
            "point uses today's pilot, so the points share their luck, and a gain can be real "
            "where the intervals overlap."
        )
    if len(bias := lab.team_bias(store.name, run=run.key)):
        st.subheader("Which classes your labels leave out", anchor=False)
        st.markdown(escape_markdown(team_bias.describe_bias(bias)))
        widgets.chart(figures.team_bias(bias), "team-bias")
    with st.expander("Each class"):
        table = found.classes.merge(bias, "left", "class") if len(bias) else found.classes
        widgets.table(table, "classes", column_config=_COLUMNS)
