import streamlit as st

from spml_core.tagging.predict.tagging import can_travel, file_shot, usable_runs
from spml_core.text import escape_markdown, to_csv
from spml_core.ui import context, widgets
from spml_core.ui.answers import model
from spml_core.ui.images import pictures
from spml_core.ui.predict import showing, sources

widgets.heading("Predict", "Which tags apply to new photographs?")
store, lab = context.store(), context.lab()
if not (runs := usable_runs(store)):
    st.markdown(f"Tagging takes a model, and **{escape_markdown(store.name)}** has none yet.")
    if not model.watch():
        model.start(store)
    st.stop()

photographs, trust, results = st.container(), st.container(), st.container()
st.subheader("The model", anchor=False)
run = sources.choose_run(store, runs)
quality = lab.quality(store.name, run=run.key)
st.caption(escape_markdown(quality.grounds()))
with trust:
    model.verdict(quality)

plan = None
with photographs, widgets.messages():
    plan = sources.choose_photographs(store, run)
with results, widgets.messages():
    if plan is None:
        st.caption("Until you give it photographs: test images, which it was not trained on.")
        rows, examples = lab.examples(store.name, run=run.key)
        showing.show(examples, lambda at, pixels: pictures.shots([rows[at]], pixels=pixels)[0])
    elif found := sources.tagged(plan):
        with st.container(horizontal=True, vertical_alignment="center"):
            widgets.download(
                "Download the tags (CSV)", lambda: to_csv(found.table()), "tags.csv", type="primary"
            )
            st.caption(found.describe())
        files = found.files
        showing.show(found, lambda at, pixels: file_shot(files[at], pixels))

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
