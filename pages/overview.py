import streamlit as st

from spml_core.studies.datasets import catalogue
from spml_core.studies.datasets.figures import class_counts
from spml_core.text import escape_markdown
from spml_core.ui import context, experiment, jobs, widgets
from spml_core.ui.overview import example

widgets.heading("SPML Bias Lab", "See what incomplete labels do to a model.")
store = context.store()
summary = context.lab().summary(store.name)

story, picture = st.columns([5, 6], gap="large")
with story:
    st.markdown(
        "Labelling every class in every image is costly, so **single-positive multi-label** "
        "(SPML) learning asks for one label an image.\n\n"
        "Benchmarks pick that label at random (*uniform*). People name what is big (*size*), "
        "central (*location*) or interesting (*semantic*). That is **label bias**: some classes "
        "are hardly ever named, and the model learns them badly.\n\n"
        "Train under each bias, and see what it costs in **mAP** (mean average precision), a 0 to "
        "100 score of how well a model finds each class."
    )
    experiment.offer(store)
    jobs.watch(jobs.of_dataset("train", "extract"))
    context.link("images", "See which class each bias would name", "image")
    context.link("label_sets", "Find the classes that a bias starves", "label")
    context.link("missing_labels", "Move sliders on missing labels", "tune")
    context.link("datasets", "Get COCO, or add your own data", "folder_open")
with picture:
    example(store)

synthetic = " :orange-badge[synthetic scenes, drawn from a seed]" * summary.synthetic
st.subheader(f"What is in {escape_markdown(store.name)}{synthetic}", anchor=False)
with st.container(horizontal=True):
    st.metric("Images", f"{summary.images:,}")
    st.metric("Classes", f"{len(summary.classes):,}")
    st.metric("Classes an image", f"{summary.classes_per_image:.2f}")
    for split, title in (("train", "Training"), ("val", "Validation"), ("test", "Test")):
        st.metric(title, f"{summary.splits[split]:,}")
widgets.chart(class_counts(catalogue.class_counts(store.dataset)), "classes")
