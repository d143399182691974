import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.images import picture
from spml_core.studies.labels import biases
from spml_core.ui import context, widgets
from spml_core.ui.bias_options import bias_options, choose_biases, explain_unavailable
from spml_core.ui.images import choosing, details
from spml_core.ui.images.pictures import show_photograph

widgets.heading("Images", "Which class would an annotator name in this picture, under each bias?")
store = context.store()
gallery = st.container()
left, right = st.columns(2, gap="medium")
chart = right.container()

with right:
    reasons = biases.rule_availability(store, biases.BiasOptions(plugin=context.plugin()))
    settings = st.container()
    names = choose_biases(reasons, [*PAPER_BIASES, "custom"])
    with settings:
        options = bias_options(store, names)
    explain_unavailable(reasons)
with gallery:
    rows, row = choosing.choose_image(store, options)

if row is not None:
    shown = [biases.resolve(store, name, options) for name in names]
    drawn = picture.drawn(store, row)
    with left:
        choosing.steps(rows, row)
        show_photograph(store, row)
        details.identity(store, row)
        details.captions(store, row)
    with chart:
        details.probabilities(store, row, shown, drawn)
    details.numbers(store, row, shown)
    details.draws(store, row, drawn)
