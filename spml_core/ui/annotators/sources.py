"""Whose answers are studied, by which words, and where their fit is used."""

import streamlit as st

from spml_core.bias.vocabulary import built_in_vocabulary
from spml_core.pipeline.labels.evidence import describe_fit
from spml_core.pipeline.stores import DEMO
from spml_core.studies.annotators.people import AnnotatorStudy
from spml_core.text import escape_markdown
from spml_core.ui import context, url, widgets
from spml_core.ui.bias_options import offers
from spml_core.ui.widgets import on_disk
from spml_core.workspace.store import Store

CAPTIONS = ""  # no label set can have this name


def choose_people(store: Store) -> tuple[str | None, AnnotatorStudy | None]:
    """The pilot, or None for the captions, and the study of its answers if there are any."""
    pilots = [offer.bias for offer in offers() if offer.imported]
    names = [CAPTIONS] * (store.dataset.captions is not None) + pilots
    if not names:
        st.info(
            "This dataset has neither captions nor a pilot. Import your annotators' answers "
            "below, or add the dataset again with captions."
        )
        if st.button("See it on the demo", type="primary"):
            context.go_to("annotators", dataset=DEMO)
        return None, None
    name = names[0]
    if len(names) > 1:
        titles = {name: f"Pilot: {name}" if name else "Captions" for name in names}
        name = url.select("Answers from", "pilot", names, format_func=titles.get, width=260)
    if name == CAPTIONS:
        st.markdown(
            "The class that a caption mentions first stands in for the one that its writer would "
            "have named. That is a **proxy**, since word order also follows grammar."
            + " **The demo's captions are simulated.**"
            * store.dataset.synthetic
        )
        if store.dataset.synthetic:
            context.link("datasets", "Get COCO, for real people's captions", section="Get COCO")
    return name or None, context.lab().annotators(store.name, pilot=name or None)


def use_fit(source: str, pilot: str | None) -> None:
    lab = context.lab()
    with st.expander("Use this fit as a bias", icon=":material/save:"):
        st.caption(
            "Make it the `fitted` bias of this dataset, or of another with the same classes. "
            "It is fitted again without that dataset's test images."
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = url.select("For", "save_for", lab.datasets(), source, width=260)
            # The key ties a click to the datasets that were on the screen.
            clicked = st.button("Save the fit", key=f"fit-{source}-{name}")
        with widgets.messages():
            if clicked and (earlier := lab.annotators(source, pilot=pilot, save_for=name).replaced):
                said = f"The earlier fit ({describe_fit(earlier)}) is now in the trash."
                st.warning(escape_markdown(said))
                context.link("datasets", "Restore it from there", "undo", dataset=name)
        if saved := lab.saved_fit(name):
            st.success(escape_markdown(f"On {name}, fitted is {describe_fit(saved)}."))


def vocabulary(store: Store) -> None:
    lab = context.lab()
    text = lab.vocabulary(store.name)
    edited = text != built_in_vocabulary()
    fold = st.expander("Change which words name a class", icon=":material/edit:")
    fold.caption(
        f"This dataset's captions are matched with {'your' if edited else 'the built-in'} list "
        "of words for each class. To change it, download it, edit it and upload it."
    )
    with fold.container(horizontal=True):
        widgets.download("Download the vocabulary", text, "vocabulary.txt")
        if edited:
            st.button("Use the built-in one", on_click=lab.set_vocabulary, args=(store.name, None))
    with fold.form("vocabulary", border=False):
        file = st.file_uploader("An edited vocabulary")
        if st.form_submit_button("Use it") and file:
            with widgets.messages(), on_disk(file) as path:
                lab.set_vocabulary(store.name, path)
                st.rerun()
