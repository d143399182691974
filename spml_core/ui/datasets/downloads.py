"""COCO with one click."""

import streamlit as st

from spml_core.datasets.download import OFFICIAL_MIRROR
from spml_core.pipeline.downloads import (
    Downloads,
    PresetState,
    plan_download,
    set_mirror,
    survey,
)
from spml_core.text import byte_size, escape_markdown
from spml_core.ui import access, context, jobs, url, widgets
from spml_core.ui.datasets.stored import SECTION, announce

_AWAITED = "awaited-download"


def open_when_added() -> None:
    """Choose the preset that was clicked on, once its annotations are in."""
    id = st.session_state.get(_AWAITED)
    if id and (job := context.queue().job(id)).state == "done":
        del st.session_state[_AWAITED]
        if st.query_params.get("section") == "Get COCO":  # never leave a half-filled form
            news = f"Added {job.dataset}. Its photographs are fetched as you look at them."
            announce(job.dataset, news)


def show() -> None:
    lab = context.lab()
    st.caption(
        "The annotations and captions are enough to browse and to draw label sets: single "
        "photographs are fetched as you look. All of them are downloaded when features need them."
    )
    found = survey(context.workspace())
    columns, notices = st.columns(len(found.presets), border=True), st.container()
    active = jobs.watch(lambda job: job.kind == "download", history=1, news=lab.datasets)
    for column, state in zip(columns, found.presets, strict=True):
        with column:
            clicked = _card(state, busy=any(job.dataset == state.name for job in active))
        if clicked:
            with notices, widgets.messages():
                plan = plan_download(context.workspace(), state.name, not state.added)
                job = plan.queue(context.queue())
                if not state.added:
                    st.session_state[_AWAITED] = job.id
                st.rerun()
    _mirror(found)


def _card(state: PresetState, busy: bool) -> bool:
    """Whether its next download was asked for: the annotations, and after them the photographs."""
    st.markdown(f"**{state.name}**" + (" :green-badge[added]" if state.added else ""))
    st.caption(state.help, width="stretch")
    st.space("stretch")
    st.markdown(
        f"Annotations: {_size(state.annotation_bytes)}  \n"
        f"Photographs: {_size(state.photograph_bytes)}"
    )
    with st.container(horizontal=True):
        if not state.added:
            label = (
                f"Get it ({byte_size(state.annotation_bytes)})"
                if state.annotation_bytes
                else "Add it"
            )
            icon = ":material/cloud_download:"
            return st.button(label, f"get-{state.name}", type="primary", icon=icon, disabled=busy)
        st.button("Open", f"open-{state.name}", on_click=_open, args=[state.name])
        label = "Get all photographs"
        return not state.complete and st.button(label, f"photos-{state.name}", disabled=busy)


def _size(still_needed: int) -> str:
    return f"{byte_size(still_needed)} to download" if still_needed else "on disk"


def _open(name: str) -> None:
    url.put("dataset", name)
    url.put("section", SECTION)


def _mirror(found: Downloads) -> None:
    fixed = access.current().confined
    with st.expander("Mirror, and working offline"), st.form("mirror", border=False):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            address = st.text_input(
                "Mirror",
                "" if found.mirror == OFFICIAL_MIRROR else found.mirror,
                placeholder=OFFICIAL_MIRROR,
                help="A server with the official host's layout. Archives are checked by hash.",
                disabled=fixed,
            )
            saving = st.form_submit_button("Save", disabled=fixed)
        if fixed:
            st.caption("On a shared dashboard, only `spml download --mirror URL` changes it.")
        elif saving:
            with widgets.messages():
                set_mirror(context.workspace(), address)
                found = survey(context.workspace())
                st.success(escape_markdown(f"Downloads now come from {found.mirror}"))
        st.caption(
            "Offline? Put the official zips, not unpacked, into "
            f"{escape_markdown(str(found.folder))} and click as usual."
        )
