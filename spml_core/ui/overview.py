"""Label bias in one picture."""

import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.images import gallery, picture
from spml_core.studies.images.figures import MOST_CLASSES, probabilities
from spml_core.studies.labels import biases
from spml_core.ui import widgets
from spml_core.ui.images.pictures import show_photograph
from spml_core.workspace.store import Store


def example(store: Store) -> None:
    """An image on which the biases disagree, with the chance that each names each class."""
    options = biases.BiasOptions()
    rows = gallery.select(store, gallery.Selection(), options)
    if not len(rows):
        return
    row, reasons = gallery.telling(store, rows), biases.rule_availability(store, options)
    show_photograph(store, row, height=330)
    shown = [biases.resolve(store, name, options) for name in PAPER_BIASES if not reasons[name]]
    table = picture.probabilities(store, row, shown)
    if not table.empty:
        st.markdown("**The chance that each class is the one named**, under each bias")
        height = max(170, 40 + 20 * min(len(table), MOST_CLASSES))
        widgets.chart(probabilities(table, picture.drawn(store, row)[:0], height), "example")
