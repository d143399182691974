import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.labels import biases, survival
from spml_core.ui import context, url, widgets
from spml_core.ui.bias_options import bias_options, choose_biases, explain_unavailable
from spml_core.ui.label_sets import exchange, generating, starving
from spml_core.workspace.label_sets import imported_sets

widgets.heading(
    "Label sets",
    "Which classes does this bias starve? A label set keeps one class of each training image.",
)
store = context.store()
exchange.import_report()
reasons = biases.rule_availability(store, biases.BiasOptions(plugin=context.plugin()))
reasons |= dict.fromkeys(imported_sets(store))
pilot = biases.why_not_simulated(store)

left, middle, button = st.columns([5, 2.5, 2], vertical_alignment="bottom")
with left:
    names = choose_biases(reasons, PAPER_BIASES)
with middle:
    seeds = generating.choose_seeds()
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
    options = bias_options(store, names)
explain_unavailable(reasons)
with button:
    generating.generate(store, names, seeds, options)

if names:
    table = survival.compare(store, names, seeds, options)
    split = "" if pilot else "train"
    with summary:
        if pilot:
            st.info(
                "The training images' full labels are unknown. So bias models are counted on the "
                "pilot, and the positives behind your own labels are estimated from it."
            )
        starving.cards(table, few, split)
        starving.chart(table, split)
    starving.by_class(table, split)
else:
    summary.info("No bias is chosen.")
    summary.button("Show the paper's biases", on_click=url.put, args=("biases", [*PAPER_BIASES]))

exchange.stored(store)
st.subheader("Your own labels", anchor=False)
st.caption("Import the one class that your annotators named in each image, to train on it too.")
exchange.import_form(store, "own", select="biases")
