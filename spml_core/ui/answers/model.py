"""The current model on a page: the buttons that train it, what has changed, and its quality."""

from functools import partial

import streamlit as st

from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.tagging import figures, team_bias
from spml_core.tagging import quality as measuring
from spml_core.tagging.answers import can_simulate
from spml_core.tagging.current_model import TrainedModel, current_model, stored_model
from spml_core.tagging.questions import simulate_round
from spml_core.tagging.retraining import (
    Retraining,
    default_model,
    plan_retraining,
    simulates_a_team,
)
from spml_core.tagging.review import reviewable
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


def current(store: Store) -> TrainedModel | None:
    """Return the current model. If it was removed, say so."""
    with widgets.messages():
        return current_model(store)
    return None


def chosen(store: Store) -> TrainedModel | None:
    """Return the current model, unless a link names another run to ask the questions."""
    model, key = current(store), st.query_params.get("run", "")
    others = reviewable(run for run in store.all(Run, any_version=True) if run.key == key)
    return stored_model(store, key) if others and not (model and model.key == key) else model


def start(store: Store, label: str = "Train a first model") -> None:
    """Offer to train a new model, which becomes the current one."""
    model, row = default_model(store), st.container(horizontal=True, vertical_alignment="center")
    button, simulated = row.container(width="content"), simulates_a_team(store)
    with row:
        if model != "linear" and not store.dataset.synthetic:
            reads = "If so, a larger and slower model that also reads the names will tag better."
            usual = model == "regions-names"
            named = url.toggle("The class names are everyday words", "names", usual, help=reads)
            model = "regions-names" if named else "regions"
        if simulated:
            context.link("datasets", "Or add your own photographs", section="Add your own")
    with widgets.messages():
        plan = _plan(store, model=model)
        why = "To simulate class folders, the model is shown only one label for each image. "
        st.caption(why * simulated + escape_markdown(plan.describe()))
        if button.button(label, type="primary", icon=":material/play_arrow:"):
            plan.queue(context.queue())
            st.rerun()


def changes(model: TrainedModel, *, offer: bool = False) -> None:
    """Say if the model is not the current one, and what has changed since it was trained.

    With `offer`, a button to retrain it stands beside that.
    """
    if model.choice is None:  # a link or an earlier visit picked it
        with st.container(horizontal=True, vertical_alignment="center"):
            other = escape_markdown(f"This is not the current model, but: {model.title}.")
            st.markdown(f":orange[:material/warning:] {other}", width="stretch")
            st.button("Show the current model", on_click=url.put, args=("run", "current"))
    if notice := model.notice():
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f":orange[:material/update:] {escape_markdown(notice)}", width="stretch")
            if offer:
                _retrain_button(model)


def retrain(model: TrainedModel) -> None:
    """The buttons of the Check labels page."""
    if model.changes():
        _retrain_button(model, then=QUALITY)
    if can_simulate(model.store) and reviewable([model.run]):
        st.button(
            "Let a simulated annotator answer",
            icon=":material/smart_toy:",
            help="It answers from the true labels: first the pilot, then a round of questions.",
            on_click=partial(_train, model, QUALITY, simulate=True),
        )


def no_questions(store: Store) -> None:
    st.info("The current model was trained on every label, so it has no questions to ask.")
    if simulates_a_team(store):
        start(store, "Replace it with a model that lacks labels")


def _retrain_button(model: TrainedModel, then: str | None = None) -> None:
    """It acts in a callback, since a click on a photograph may cut a drawing of the page short."""
    only_answers = model.changes() == model.answer_changes()
    st.button(
        "Train on the newest answers" if only_answers else "Retrain the model",
        type="primary",
        icon=":material/play_arrow:",
        help="The result becomes the current model. Earlier models are kept.",
        on_click=partial(_train, model, then),
    )


def _train(model: TrainedModel, section: str | None, *, simulate: bool = False) -> None:
    with widgets.messages():
        if simulate:
            simulate_round(model.store.current(), model.run)
        _plan(model.store.current(), run=model.key).queue(context.queue())
        if section:
            url.put("section", section)
        for key in ("run", "class"):
            st.query_params.pop(key, None)


def _plan(store: Store, *, run: str | None = None, model: str | None = None) -> Retraining:
    settings = TrainingSettings(options=context.bias_options(), scheduler=context.scheduler())
    return plan_retraining(store, settings, run=run, model=model)


def verdict(found: measuring.Quality) -> None:
    """How far to trust a model's tags, and the way to find that out."""
    with st.container(horizontal=True, vertical_alignment="center"):
        icon = ":material/verified:" if found.f1 else ":orange[:material/warning:]"
        st.markdown(f"{icon} {escape_markdown(found.verdict())}", width="stretch")
        if not found.f1:
            context.link("check_labels", "Label a pilot", section=PILOT)


def quality(model: TrainedModel) -> None:
    found, history = measuring.quality(model), measuring.history(model)
    verdict(found)
    st.caption(
        escape_markdown(f"{model.summary()} {found.grounds()}"), help=escape_markdown(found.title)
    )
    context.link(
        "predict", "Tag new photographs with it", run="current" if model.choice else model.key
    )
    if len(history.dropna(subset=["f1", "true_f1"], how="all")) > 1:
        widgets.chart(figures.against_answers(history), "quality")
        st.caption(
            "F1 combines precision and recall, from 0 to 1. Each point is what a model scored "
            "while it was the current one. Points that were measured on the same pilot share its "
            "sampling error, so a gain can be real even where their intervals overlap."
        )
    if len(bias := team_bias.team_bias(model.store, model.run)):
        st.subheader("Which classes your labels leave out", anchor=False)
        st.markdown(escape_markdown(team_bias.describe_bias(bias)))
        widgets.chart(team_bias.bias_figure(bias), "team-bias")
    with st.expander("Each class"):
        table = found.classes.merge(bias, "left", "class") if len(bias) else found.classes
        widgets.table(table, "classes", column_config=_COLUMNS)
