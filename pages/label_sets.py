from functools import partial

import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.labels.survival import FEW
from spml_core.text import counted
from spml_core.ui import context, url, widgets
from spml_core.ui.bias_options import bias_settings, choose_biases, explain_unavailable, offers
from spml_core.ui.label_sets import exchange, starving

widgets.heading(
    "Label sets",
    "A label set keeps one class of each training image. Which classes does a bias starve?",
)
store = context.store()
exchange.import_report()
view = st.container()

reasons = {offer.bias: offer.unshowable for offer in offers()}
row = st.container(horizontal=True, vertical_alignment="bottom")
with row.container(width=420):
    names = choose_biases(reasons, PAPER_BIASES)
with row:
    seeds = url.numbers(
        "Seeds", "seeds", range(10), [0, 1, 2], help="Each draws one label set.", width=230
    )
    few = url.number(
        "Starved: fewer labels than", "few", 1, 100_000, FEW, widget=st.number_input, width=180
    )
settings = bias_settings(names)
explain_unavailable(reasons)

if names:
    measure = partial(context.lab().starvation, store.name, names, seeds, **settings)
    found = measure()
    if found.undrawn and row.button(f"Draw {counted(found.undrawn, 'label set')}", type="primary"):
        measure(draw=True)
        st.rerun()
    with view:
        if found.on_pilot and found.classes["positives"].any():
            st.info(
                "The training images' full labels are unknown. So biases are counted on the fully "
                "labelled images, and the totals behind your own labels are estimated from those."
            )
        starving.show(found, few, settings)
    starving.by_class(found.classes)
else:
    view.info("No bias is chosen.")
    view.button("Show the paper's biases", on_click=url.put, args=("biases", [*PAPER_BIASES]))

exchange.stored(store)
st.subheader("Your own labels", anchor=False)
st.caption("Import the one class that your annotators named in each image, to train on it too.")
exchange.import_form(store, "own", select="biases")
