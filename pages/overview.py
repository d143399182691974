import streamlit as st

from spml_core.bias.rules import BIASES, PAPER_BIASES
from spml_core.pipeline.datasets import adding
from spml_core.pipeline.datasets.figures import class_counts
from spml_core.studies import overview
from spml_core.studies.overview import EXPONENTS, FREQUENCIES, scene
from spml_core.text import escape_markdown
from spml_core.ui import context, images, jobs, pictures, url, widgets
from spml_core.ui.images import card
from spml_core.ui.train import form


@st.fragment
def playground() -> None:
    cues = {"f_i (semantic)": FREQUENCIES}
    data = {
        "shot": vars(scene()) | {"present": list(FREQUENCIES), "cues": cues, "measured": True},
        "biases": [card(b, BIASES[b].help) | {"exponents": EXPONENTS[b]} for b in PAPER_BIASES],
        "bias": images.chosen_bias(PAPER_BIASES),
    }
    pictures.draw(
        *("frame", "viewer", "playground"),
        key="playground",
        data=data,
        on_bias_change=lambda: url.put("bias", st.session_state["playground"].bias),
    )


widgets.heading("SPML Bias Lab", "An annotator names just one thing in a picture. Which one?")
store = context.store()
playground()

story, measured = st.columns(2, gap="large")
with story:
    st.markdown(
        "Labelling every class is costly, so **single-positive multi-label** (SPML) learning asks "
        "for one label per image. Benchmarks pick it at random, but people name what is big, "
        "central or interesting. That is **label bias**, and a paper of 2023 measured what it "
        "costs a model."
    )
    if store.dataset.labels.fully_labelled.any():
        form.offer_experiment(store)
    else:
        st.caption("No image here is fully labelled, so no bias can be simulated.")
        context.link("train", "Train on the labels that it has", "play_circle")
    with st.container(horizontal=True, gap="xxsmall"):
        context.link("images", "Browse the images")
        context.link("train", "Compare your own loss", "code")
    jobs.watch(jobs.of_dataset("train", "extract"))
with measured:
    st.markdown(
        "**A model's score out of 100, on real photographs.** Keeping one random label per image "
        f"lowers it by {overview.cost('uniform'):.1f} points. Keeping the label that people would "
        f"mention first lowers it by {overview.cost('fitted'):.1f}."
    )
    widgets.chart(overview.figure(), "finding")
    st.caption(
        f"The score is mAP (mean average precision), measured with {overview.IMAGES:,} photographs "
        "of COCO and a linear layer on ResNet-50 features. Captions stand in for annotators."
    )
st.caption(
    "The paper is *Understanding Label Bias in Single Positive Multi-Label Learning* "
    "(ICLR 2023 Tiny Papers), which builds on Cole et al., *Multi-Label Learning from Single "
    "Positive Labels* (CVPR 2021)."
)

summary = context.lab().summary(store.name)
synthetic = " :orange-badge[synthetic scenes]" * summary.synthetic
st.subheader(f"What is in {escape_markdown(store.name)}{synthetic}", anchor=False)
st.markdown(
    f"**{summary.images:,}** images: {summary.splits['train']:,} for training, "
    f"{summary.splits['val']:,} for validation and {summary.splits['test']:,} for testing. An "
    f"average one has **{summary.classes_per_image:.1f}** of the {len(summary.classes):,} classes."
)
widgets.chart(class_counts(adding.class_counts(store.dataset)), "classes")
context.link("datasets", "Get COCO, or add your data", "folder_open")
