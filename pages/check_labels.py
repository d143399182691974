import streamlit as st

from spml_core.pipeline.runs.planning import check_trainable
from spml_core.ui import context, url, widgets
from spml_core.ui.answers import labelling, ledger, model
from spml_core.ui.answers.model import ANSWERS, PILOT, QUALITY, QUESTIONS

STEPS = {PILOT: "1. Pilot", QUESTIONS: "2. Questions", QUALITY: "3. Quality"}

widgets.heading("Check labels", "Which few answers teach your model the most?")
store, lab = context.store(), context.lab()
check_trainable(store)
run = model.chosen_run(store)
with st.container():  # of a fixed place, so that what follows keeps its state
    busy = model.watch()
    if not (run or busy):
        model.start(store)

if run and "section" not in st.query_params and not lab.needs_pilot(store.name, run=run.key):
    url.put("section", QUESTIONS)
with st.container(horizontal=True, vertical_alignment="center"):
    section = url.section("section", (*STEPS, ANSWERS) if run else (PILOT, ANSWERS), STEPS)
    if run and not busy:
        model.retrain(store, run)
if section == ANSWERS:
    ledger.show(store)
elif section == PILOT or run is None:
    labelling.pilot(store, run)
elif section == QUESTIONS:
    labelling.questions(store, run)
else:
    model.quality(store, run)
