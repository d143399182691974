import streamlit as st

from spml_core.studies.datasets import catalogue
from spml_core.studies.datasets.figures import class_counts
from spml_core.text import escape_markdown
from spml_core.ui import context, experiment, jobs, overview, widgets

widgets.heading("SPML Bias Lab", "An annotator names just one thing in a picture. Which one?")
store = context.store()
overview.playground()

story, finding = st.columns(2, gap="large")
with story:
    st.markdown(
        "Labelling every class is costly, so **single-positive multi-label** (SPML) learning asks "
        "for one label an image. Benchmarks pick it at random, but people name what is big, "
        "central or interesting. That is **label bias**: some classes are hardly ever named, and "
        "a model learns them badly."
    )
    if store.dataset.labels.fully_labelled.any():
        experiment.offer(store)
    else:
        st.caption("No image here is fully labelled, so no bias can be simulated.")
        context.link("train", "Train on the labels that it has", "play_circle")
    jobs.watch(jobs.of_dataset("train", "extract"))
with finding:
    overview.measured()

with st.container(horizontal=True):
    context.link("images", "Browse the images", "image")
    context.link("label_sets", "Find the classes that starve", "label")
    context.link("missing_labels", "Slide labels away", "tune")
    context.link("datasets", "Get COCO, or add your data", "folder_open")
st.caption(
    "The study is that of *Understanding Label Bias in Single Positive Multi-Label Learning* "
    "(ICLR 2023 Tiny Papers), which builds on Cole et al., *Multi-Label Learning from Single "
    "Positive Labels* (CVPR 2021). Missing labels follows the article *Full Annotation*."
)

summary = context.lab().summary(store.name)
synthetic = " :orange-badge[synthetic scenes, drawn from a seed]" * summary.synthetic
st.subheader(f"What is in {escape_markdown(store.name)}{synthetic}", anchor=False)
with st.container(horizontal=True, gap="large"):
    for title, figure in {
        "Images": f"{summary.images:,}",
        "Classes": f"{len(summary.classes):,}",
        "Labels on an average image": f"{summary.classes_per_image:.1f}",
        "Training images": f"{summary.splits['train']:,}",
        "Validation images": f"{summary.splits['val']:,}",
        "Test images": f"{summary.splits['test']:,}",
    }.items():
        st.metric(title, figure, width="content")
widgets.chart(class_counts(catalogue.class_counts(store.dataset)), "classes")
