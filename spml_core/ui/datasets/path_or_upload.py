"""The choice between a path and an upload."""

import streamlit as st

from spml_core.text import escape_markdown
from spml_core.ui import access, url


def by_path() -> bool:
    """Ask, where this dashboard opens paths at all."""
    rules = access.current()
    if not rules.takes_paths:
        st.caption("Only uploads work here: this dashboard is shared, and has no data folder.")
        return False
    way = url.select(
        "Way in",
        "by",
        ["path", "upload"],
        widget=st.radio,
        format_func="By {}".format,
        horizontal=True,
        label_visibility="collapsed",
    )
    if way == "path" and rules.data_folder:
        st.caption(escape_markdown(f"Paths start in {rules.data_folder}, and stay below it."))
    return way == "path"
