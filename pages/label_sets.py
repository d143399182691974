from functools import partial

import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.labels import survival
from spml_core.text import counted
from spml_core.ui import context, url, widgets
from spml_core.ui.bias_options import bias_settings, choose_biases, explain_unavailable, offers
from spml_core.ui.label_sets import exchange, starving

widgets.heading(
    "Label sets",
    "Which classes does this bias starve? A label set keeps one class of each training image.",
)
store = context.store()
exchange.import_report()
reasons = {offer.bias: offer.unshowable for offer in offers()}

left, middle, button = st.columns([5, 2.5, 2], vertical_alignment="bottom")
with left:
    names = choose_biases(reasons, PAPER_BIASES)
with middle:
    seeds = url.numbers("Seeds", "seeds", range(10), [0, 1, 2], help="Each draws one label set.")
summary = st.container()
with st.container(horizontal=True, gap="medium"):
    few = url.number(
        "Starved: fewer labels than",
        "few",
        1,
        100_000,
        survival.FEW,
        widget=st.number_input,
        width=200,
    )
    settings = bias_settings(names)
explain_unavailable(reasons)

if names:
    measure = partial(context.lab().starvation, store.name, names, seeds, **settings)
    found = measure()
    split = "" if found.on_pilot else "train"
    with summary:
        if found.on_pilot:
            st.info(
                "The training images' full labels are unknown. So biases are counted on the "
                "pilot, and the positives behind your own labels are estimated from it."
            )
        if found.undrawn and button.button(f"Generate {counted(found.undrawn, 'label set')}"):
            measure(draw=True)
            st.rerun()
        starving.cards(found, few, split)
        starving.chart(found.classes, split)
    starving.by_class(found.classes, split)
else:
    summary.info("No bias is chosen.")
    summary.button("Show the paper's biases", on_click=url.put, args=("biases", [*PAPER_BIASES]))

exchange.stored(store)
st.subheader("Your own labels", anchor=False)
st.caption("Import the one class that your annotators named in each image, to train on it too.")
exchange.import_form(store, "own", select="biases")
