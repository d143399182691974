import streamlit as st

from spml_core.studies.predict.tagging import can_travel, file_shot, usable_runs
from spml_core.text import escape_markdown, to_csv
from spml_core.ui import context, widgets
from spml_core.ui.answers import model
from spml_core.ui.predict import showing, sources

widgets.heading("Predict", "What does your model see in new photographs?")
store, lab = context.store(), context.lab()
if not (runs := usable_runs(store)):
    st.markdown("Tagging photographs takes a trained model, and this dataset has none yet.")
    model.start(store)
    st.stop()

photographs, results = st.container(), st.container()
run = sources.choose_run(store, runs)
quality = lab.quality(store.name, run=run.key)
st.caption(escape_markdown(quality.describe()))
if quality.basis == "guess":
    context.link("check_labels", "Label a pilot", section="Pilot")

plan = None
with photographs, widgets.messages():
    plan = sources.choose_photographs(store, run)
with results, widgets.messages():
    if plan is None:
        rows, examples = lab.examples(store.name, 5, run=run.key)
        showing.show(
            examples, lambda at, pixels: lab.shots(store.name, [rows[at]], pixels=pixels)[0]
        )
        st.caption("Until you give it photographs: test images, which it was not trained on.")
    elif found := sources.tagged(plan):
        showing.problems(found)
        files = found.files
        showing.show(found, lambda at, pixels: file_shot(files[at], pixels))
        with st.container(horizontal=True, vertical_alignment="center"):
            widgets.download(
                "Labels and probabilities (CSV)", lambda: to_csv(found.table()), "tags.csv"
            )
            st.caption(found.describe())

st.subheader("Take it away", anchor=False)
with st.container(horizontal=True):
    widgets.download(
        "The model (.npz)",
        lambda: lab.model_file(store.name, run=run.key),
        "model.npz",
        disabled=not can_travel(store, run),
        help="With its classes and thresholds. One on imported features cannot read photographs.",
    )
    widgets.download(
        "The dataset's completed labels (CSV)",
        lambda: to_csv(lab.completed_labels(store.name, run=run.key)),
        "completed-labels.csv",
        help="The column `source` marks which are the model's.",
    )
st.code('from spml_core import Tagger\n\nTagger.load("model.npz").predict("photos/").table()')
