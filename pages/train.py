import streamlit as st

from spml_core.studies.runs.planning import check_trainable, plan_training
from spml_core.ui import context, experiment, jobs, widgets
from spml_core.ui.train import form, live

widgets.heading(
    "Train", "Start, watch and cancel work. It goes on in the background if you close this page."
)
store = context.store()

with widgets.messages():
    check_trainable(store)
    request = form.ask(store)
    plan = plan_training(store, request)
    with st.container(horizontal=True, vertical_alignment="center"):
        if st.button(
            "Train",
            type="primary",
            icon=":material/play_arrow:",
            disabled=not plan.todo(),
            width=experiment.BUTTON_WIDTH,
        ):
            plan.queue(jobs.queue())
        experiment.explain(plan, "Your choices above")
        if plan.finished():
            context.link("results", "See the results", study=plan.title)
    with (row := st.container(horizontal=True, vertical_alignment="center")):
        experiment.button(store, request, row, primary=False)

st.subheader("Jobs", anchor=False)
jobs.watch(lambda job: True, history=8, details=live.curves, empty="Nothing has been queued yet.")
