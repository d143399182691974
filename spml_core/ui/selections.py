"""What becomes of the selections in the URL when the page or the dataset changes."""

import streamlit as st

from spml_core.ui import components

# Their defaults follow the newest work, which an earlier visit must not hide.
_NEWEST = {"study", "features", "share"}
_OF_ONE_DATASET = _NEWEST | {"image", "class", "curves", "frequencies", "pilot", "target"}
_OF_ONE_DATASET |= {"save_for", "label_set", "run", "id", "other_run", "column"}
_OF_ONE_DATASET |= {"cells", "curve_class", "pilot_size"}


def mend_history() -> None:
    """Make the Back button undo one choice. No page is drawn until the script for that runs."""
    awaited = "history-mended" not in st.session_state
    components.draw(
        "history",
        key="history",
        data={"awaited": awaited},
        on_ready_change=lambda: st.session_state.update({"history-mended": True}),
    )
    if awaited:
        st.stop()


def resume(page: str) -> None:
    """The sidebar's links drop the URL's selections, so restore those of the last visit."""
    st.session_state["visited"] = page
    if not st.query_params:
        visits = st.session_state.get("visits", {})
        st.query_params.update(visits.get((page, st.session_state.get("dataset")), {}))
    remember()


def remember() -> None:
    now = {key: value for key, value in st.query_params.items() if key not in _NEWEST}
    visit = st.session_state.get("visited"), now.get("dataset", st.session_state.get("dataset"))
    st.session_state.setdefault("visits", {})[visit] = now


def leave_dataset() -> None:
    """Drop the selections that would mean something else in another dataset."""
    for key in _OF_ONE_DATASET:
        st.query_params.pop(key, None)
