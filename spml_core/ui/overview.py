"""Label bias in one picture."""

import pandas as pd
import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.studies.images.figures import probabilities
from spml_core.ui import context, widgets
from spml_core.ui.images.pictures import show_photograph
from spml_core.workspace.store import Store


def example(store: Store) -> None:
    """An image on which the biases disagree, with the chance that each names each class."""
    gallery = context.lab().images(store.name)
    show_photograph(store, gallery.telling(), height=330)
    table = pd.DataFrame(gallery.picture(gallery.telling()).probabilities).filter(PAPER_BIASES)
    if not table.empty:
        st.markdown("**The chance that each class is the one named**, under each bias")
        widgets.chart(probabilities(table, 170), "example")
