"""All answers: taking a file back, undoing, correcting and exporting."""

from pathlib import Path
from tempfile import TemporaryDirectory

import streamlit as st

from spml_core.tagging.answers.answer_files import Empty
from spml_core.tagging.answers.recording import Receipt
from spml_core.text import to_csv
from spml_core.ui import context, news, widgets
from spml_core.workspace.store import Store

EMPTY: dict[Empty | None, str] = {
    None: "Decide from the file",
    "unanswered": "Unanswered",
    "absent": "Absent",
}


def show(store: Store) -> None:
    lab = context.lab()
    news.show("answers")
    total = lab.answer_totals(store.name)
    st.markdown(total.describe())
    if total.answers:
        rounds = lab.answer_rounds(store.name)
        widgets.table(rounds, "rounds")
        with st.container(horizontal=True, vertical_alignment="bottom"):
            widgets.download(
                "All answers (CSV)", lambda: to_csv(lab.answers(store.name)), "answers.csv"
            )
            if st.button("Undo the last click or file", icon=":material/undo:"):
                _done(lab.undo_answers(store.name))
            round = st.selectbox("Round", list(rounds["round"])[::-1], width=100)
            if st.button("Undo this round", icon=":material/undo:"):
                _done(lab.undo_answers(store.name, round))
        st.caption("To correct an answer, click it again, or edit this CSV and hand it back below.")
    with st.form("answers-file", clear_on_submit=True):
        upload = st.file_uploader("A filled-in pilot or list of labels to check")
        empty = st.radio("Empty cells", list(EMPTY), format_func=EMPTY.get, horizontal=True)
        if st.form_submit_button("Take these answers") and upload:
            with widgets.messages(), TemporaryDirectory() as folder:
                file = Path(folder, Path(upload.name).name)
                file.write_bytes(upload.getvalue())
                _done(lab.import_answers(store.name, file, empty=empty))


def _done(receipt: Receipt) -> None:
    news.leave("answers", receipt.describe(), *receipt.notes)
    st.rerun()
