import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.pipeline.labels.label_sets import SEEDS
from spml_core.pipeline.labels.survival import FEW, starvation
from spml_core.text import counted
from spml_core.ui import context, label_sets, url, widgets
from spml_core.ui.bias_options import choose_biases, choose_options, explain_unavailable, offers

widgets.heading(
    "Label sets",
    "A label set names one class in each training image. Which classes are then hardly ever named?",
)
store = context.store()
widgets.show_message("imports")
view = st.container()

with st.expander("More biases", icon=":material/tune:"):
    reasons = {offer.bias: offer.unshowable for offer in offers()}
    names = choose_biases(reasons, PAPER_BIASES)
    options = choose_options(names)
    few = url.number(
        "Flag classes with fewer labels than",
        *("few", 1, 100_000, FEW),
        widget=st.number_input,
        width=250,
    )
    explain_unavailable(reasons)

with st.expander("Download label sets", icon=":material/download:"):
    drawing = st.container(horizontal=True, vertical_alignment="bottom")
    with drawing:
        seeds = url.numbers("Seeds (one label set each)", "seeds", range(10), SEEDS, width=300)
    label_sets.downloads(store)

if names:
    found = starvation(store, names, seeds, options)
    if found.undrawn and drawing.button(f"Draw {counted(found.undrawn, 'label set')}"):
        starvation(store, names, seeds, options, draw=True)
        st.rerun()
    with view:
        label_sets.show(found, few, options)
    label_sets.by_class(found.classes)
else:
    view.info("No bias is chosen.")
    view.button("Show the paper's biases", on_click=url.put, args=("biases", [*PAPER_BIASES]))

with st.expander("Import your own labels", icon=":material/upload:"):
    st.caption("The one class that your annotators named in each image, to train on it too.")
    label_sets.import_form(store, "own", select="biases")
