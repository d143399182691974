"""Small parts that every page shows in the same way."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spml_core.errors import UserError, explained
from spml_core.text import escape_markdown, to_csv


@contextmanager
def messages() -> Iterator[None]:
    """Show a `UserError` as a message in place, and continue with the rest of the page."""
    try:
        with explained():
            yield
    except UserError as error:
        st.error(escape_markdown(error.message), icon=":material/error:")


def heading(title: str, question: str) -> None:
    st.header(title, anchor=False)
    st.caption(question)


def chart(figure: go.Figure, key: str, **settings: Any) -> Any:
    """Draw a Plotly figure, with a toolbar that only saves it as SVG."""
    config = {"displaylogo": False, "modeBarButtons": [["toImage"]]}
    config["toImageButtonOptions"] = {"format": "svg", "filename": key}
    return st.plotly_chart(figure, key=key, config=config, **settings)


def download(label: str, data: Any, file_name: str, **settings: Any) -> None:
    """Draw a download button. `data` may be a function, which then runs only on a click."""
    st.download_button(
        label,
        data,
        file_name,
        key=f"download-{file_name}",
        on_click="ignore",
        icon=":material/download:",
        **settings,
    )


def table(frame: pd.DataFrame, name: str, **settings: Any) -> Any:
    """Draw a table, with a button that downloads it as CSV."""
    shown = st.dataframe(frame, hide_index=True, key=f"table-{name}", **settings)
    download("CSV", lambda: to_csv(frame), f"{name}.csv", type="tertiary")
    return shown


@contextmanager
def on_disk(file: UploadedFile) -> Iterator[Path]:
    """Save an upload as a temporary file, since the readers take paths and quote their names."""
    with TemporaryDirectory() as folder:
        path = Path(folder, re.sub(r"[^\w. -]", "_", file.name).strip(".")[-60:] or "upload")
        path.write_bytes(file.getvalue())
        yield path
