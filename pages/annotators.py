import streamlit as st

from spml_core.ui import annotators, context, label_sets, widgets

widgets.heading("Annotators", "Which bias do real people have?")
store = context.store()
widgets.show_message("imports")

study = None
with st.container(), widgets.messages():
    with st.spinner("Matching the answers and fitting to them"):
        pilot, study = annotators.choose_people(store)
    if study:
        annotators.examples(study)
        annotators.scores(study)
        annotators.classes(study)
        if study.fitted_here:
            annotators.use_fit(store, pilot)

with st.expander("Test your own annotators", expanded=not study, icon=":material/upload:"):
    st.caption(
        "Run a pilot: have your annotators name one class in each of a few hundred images that are "
        "also fully labelled, and import their answers to see which bias they have."
    )
    label_sets.import_form(store, "pilot", select="pilot")
if store.dataset.captions is not None:
    annotators.vocabulary(store)
