"""Label sets out to files, and a user's own in from one."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from spml_core.pipeline.labels.label_exports import FORMATS, title
from spml_core.pipeline.labels.making import remarks
from spml_core.text import escape_markdown
from spml_core.ui import context, news, url, widgets
from spml_core.workspace.store import Store


def downloads(store: Store) -> None:
    if not (found := {each.key: each for each in context.lab().label_sets(store.name)}):
        return
    # Numbered, since label sets from two versions of a file or a fit can read alike.
    names = {key: f"{n}. {title(found[key])}" for n, key in enumerate(found, 1)}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        key = url.select("Label set", "label_set", list(found), format_func=names.get, width=300)
        kind = url.select("Format", "format", list(FORMATS), format_func=FORMATS.get, width=360)
        stem = f"{store.name}-{title(found[key])}".replace(", seed ", "-seed")
        export = partial(context.lab().export_labels, store.name, key, kind)
        widgets.download("Download", export, f"{stem}.{kind}")
    st.caption(escape_markdown(remarks(found[key])))


def import_form(store: Store, default_name: str, select: str) -> None:
    """Upload a CSV as a label set, and put its name in the URL under `select`."""
    taken = {each.bias for each in context.lab().label_sets(store.name)}
    numbered = (f"{default_name}-{number}" for number in count(2))
    free = next(name for name in chain([default_name], numbered) if name not in taken)
    with st.form("import-labels", border=False):
        file = st.file_uploader(
            "A CSV with one row for each image",
            help="Columns: image_id or file_name, and class.",
        )
        with st.container(horizontal=True, vertical_alignment="bottom"):
            name = st.text_input("Name", free, width=200).strip()
            submitted = st.form_submit_button("Import", icon=":material/upload:")
    if submitted and file is None:
        st.warning("Choose a file first.")
    elif submitted and file is not None:
        with widgets.messages(), on_disk(file) as path:
            report = context.lab().import_labels(store.name, path, name)
            news.leave("imports", f"Imported {file.name} as {name}.", *report)
            url.put(select, name)
            st.rerun()


@contextmanager
def on_disk(file: UploadedFile) -> Iterator[Path]:
    """The readers take paths, and name the file in their messages."""
    with TemporaryDirectory() as folder:
        path = Path(folder, re.sub(r"[^\w. -]", "_", file.name).strip(".")[-60:] or "upload")
        path.write_bytes(file.getvalue())
        yield path
