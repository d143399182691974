import streamlit as st

from spml_core.lab.training import check_trainable, plan_training
from spml_core.ui import context, experiment, jobs, widgets
from spml_core.ui.train import form, live

widgets.heading(
    "Train", "Start, watch and cancel work. It goes on in the background if you close this page."
)
store = context.store()

with widgets.messages():
    check_trainable(store)
    request = form.ask(store)
    buttons = st.container(horizontal=True, vertical_alignment="center")
    with widgets.messages():
        plan = plan_training(store, request)
        experiment.explain(plan)
        if buttons.button(
            "Train", type="primary", icon=":material/play_arrow:", disabled=not plan.todo()
        ):
            plan.queue(jobs.queue())
        if plan.finished():
            with buttons:
                context.link("results", "See the results", study=plan.title)
    experiment.button(store, request, buttons, primary=False)

st.subheader("Jobs", anchor=False)
jobs.watch(lambda job: True, history=8, details=live.curves, empty="Nothing has been queued yet.")
