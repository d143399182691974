"""The photographs to tag, and the model that tags them."""

import streamlit as st

from spml_core.tagging.predict.tagging import PredictionPlan
from spml_core.tagging.predictions import Predictions
from spml_core.tagging.review import run_title
from spml_core.text import escape_markdown
from spml_core.ui import access, context, jobs, url
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

BEST = "best"
MOST_RUNS = 200


def choose_run(store: Store, runs: list[Run]) -> Run:
    wanted = st.query_params.get("run")
    offered = [run for place, run in enumerate(runs) if place < MOST_RUNS or run.key == wanted]
    by_key = {BEST: runs[0]} | {run.key: run for run in offered}

    def title(key: str) -> str:
        return "The best on validation: " * (key == BEST) + run_title(store, by_key[key])

    return by_key[url.select("Model", "run", list(by_key), format_func=title)]


def choose_photographs(store: Store, run: Run) -> PredictionPlan | None:
    lab, rules = context.lab(), access.current()
    left, right = st.columns(2)
    uploads = left.file_uploader("Photographs to tag", accept_multiple_files=True)
    typed = ""
    if rules.takes_paths:
        typed = right.text_input("Or their folder", placeholder="/path/to/photographs")
    if uploads:
        files = ((upload.name, upload.getvalue()) for upload in uploads)
        return lab.plan_uploads(store.name, files, run=run.key)
    if typed.strip():
        path = rules.readable(typed)
        return lab.plan_prediction(store.name, path, run=run.key, within=rules.data_folder)
    return None


def tagged(plan: PredictionPlan) -> Predictions | None:
    """It starts the job once, and is None until that is done."""
    asked, todo = (plan.run.key, plan.files), plan.todo()
    if todo and st.session_state.get("tagging") != asked:
        st.session_state["tagging"] = asked
        context.lab().start(plan)
    stopped = todo and not jobs.watch(jobs.of_dataset("predict")) and plan.todo()
    if stopped and st.button("Tag them", type="primary", help=escape_markdown(plan.describe())):
        context.lab().start(plan)
        st.rerun()
    return None if plan.todo() else plan.result()
