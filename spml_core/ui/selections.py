"""What becomes of the selections in the URL when the page or the dataset changes."""

import streamlit as st

# Their defaults follow the newest work, which an earlier visit must not hide.
_NEWEST = {"study", "features", "share"}
_OF_ONE_DATASET = _NEWEST | {"image", "class", "curves", "frequencies", "pilot", "target"}


def resume(page: str) -> None:
    """The sidebar's links drop the URL's selections, so restore those of the last visit."""
    visits = st.session_state.setdefault("visits", {})
    if not st.query_params:
        st.query_params.update(visits.get((page, st.session_state.get("dataset")), {}))
    now = {key: value for key, value in st.query_params.items() if key not in _NEWEST}
    visits[page, now.get("dataset", st.session_state.get("dataset"))] = now


def leave_dataset() -> None:
    """Drop the selections that would mean something else in another dataset."""
    for key in _OF_ONE_DATASET:
        st.query_params.pop(key, None)
