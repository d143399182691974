import streamlit as st

from spml_core.bias.rules import PAPER_BIASES
from spml_core.ui import context, widgets
from spml_core.ui.bias_options import bias_settings, choose_biases, explain_unavailable, offers
from spml_core.ui.images import choosing, details
from spml_core.ui.images.pictures import show_photograph

widgets.heading("Images", "Which class would an annotator name in this picture, under each bias?")
store = context.store()
strip = st.container()
left, right = st.columns(2, gap="medium")
chart = right.container()

with right:
    reasons = {offer.bias: offer.unshowable for offer in offers() if not offer.imported}
    above = st.container()
    names = choose_biases(reasons, [*PAPER_BIASES, "custom"])
    with above:
        settings = bias_settings(names)
    explain_unavailable(reasons)
with strip:
    gallery, row = choosing.choose_image(store, settings)

if row is not None:
    picture = gallery.picture(row)
    with left:
        choosing.steps(gallery.rows, row)
        show_photograph(store, row)
        details.identity(picture)
        details.captions(picture, store.dataset.synthetic)
    with chart:
        details.probabilities(picture, names)
    details.numbers(picture, names)
    details.draws(picture)
