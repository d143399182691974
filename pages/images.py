import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.ui import context, widgets
from spml_core.ui.bias_options import bias_settings, choose_biases, explain_unavailable, offers
from spml_core.ui.images import choosing, viewer

widgets.heading("Images", "Asked for one class, which would an annotator name? Arrow keys step.")
messages, top = st.container(), st.container()

with st.container(horizontal=True, vertical_alignment="center", gap="xsmall", key="filters"):
    selection = choosing.filters()
    with st.popover("Biases"):
        reasons = {offer.bias: offer.unshowable for offer in offers() if not offer.imported}
        names = choose_biases(reasons, [*PAPER_BIASES, "fitted", "custom"])
        settings = bias_settings(names)
        explain_unavailable(reasons)
    with st.popover("Heat maps"), st.container(width=380):
        runs = choosing.heat_runs()

gallery = context.lab().images(context.store().name, selection, **settings)
with messages:
    choosing.start(gallery, selection)
with top:
    viewer.show(gallery, names, runs)
if len(gallery.rows):
    choosing.thumbnails(gallery, choosing.bias(names))
