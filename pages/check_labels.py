import streamlit as st

from spml_core.studies.runs.planning import check_trainable
from spml_core.ui import context, url, widgets
from spml_core.ui.answers import labelling, ledger, model

PILOT, QUESTIONS, ANSWERS = "Pilot", "Questions", "Answers"

widgets.heading("Check labels", "Which few answers teach your model the most?")
store = context.store()
check_trainable(store)
run = model.chosen_run(store)
with st.container():  # of a fixed place, so that what follows keeps its state
    if run:
        model.retrain(store, run)
    else:
        model.start(store)

if run and "section" not in st.query_params:
    url.put("section", QUESTIONS)
section = url.section(
    "section", (PILOT, QUESTIONS, model.QUALITY, ANSWERS) if run else (PILOT, ANSWERS)
)
if section == ANSWERS:
    ledger.show(store)
elif section == PILOT or run is None:
    labelling.pilot(store, run)
elif section == QUESTIONS:
    labelling.questions(store, run)
else:
    model.quality(store, run)
