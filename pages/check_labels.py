import streamlit as st

from spml_core.pipeline.runs.planning import check_trainable
from spml_core.tagging.questions import needs_pilot
from spml_core.tagging.review import reviewable
from spml_core.ui import context, url, widgets
from spml_core.ui.answers import labelling, ledger, model
from spml_core.ui.answers.model import ANSWERS, PILOT, QUALITY, QUESTIONS

STEPS = {PILOT: "1. Pilot", QUESTIONS: "2. Questions", QUALITY: "3. Quality"}

widgets.heading("Check labels", "Answer a few questions, to improve your model and measure it.")
store = context.store()
check_trainable(store)
with st.container():  # of a fixed place, so that what follows keeps its state
    trained, busy = model.chosen(store), model.watch()
    run = trained.run if trained else None
    if not (run or busy):
        model.start(store)

if run and "section" not in st.query_params and not needs_pilot(store, run):
    url.put("section", QUESTIONS)
with st.container(horizontal=True, vertical_alignment="center", key="loop-steps"):
    section = url.section("section", (*STEPS, ANSWERS) if run else (PILOT, ANSWERS), STEPS)
    if trained and not busy:
        model.retrain(trained)
if section == ANSWERS:
    ledger.show(store)
elif section == PILOT or trained is None:
    labelling.pilot(store, run)
elif section == QUESTIONS and not reviewable([trained.run]):
    model.no_questions(store)
elif section == QUESTIONS:
    labelling.questions(store, trained.run)
else:
    model.changes(trained)
    model.quality(trained)
if trained and section != QUALITY:  # last, or the first answer would push the photographs down
    model.changes(trained)
