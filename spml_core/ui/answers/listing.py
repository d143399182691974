"""The labels that a run thinks are missing, as a list. The Budget and Results pages show it."""

from dataclasses import replace

import streamlit as st

from spml_core.tagging import review
from spml_core.tagging.answers import figures
from spml_core.text import to_csv
from spml_core.ui import context, url, widgets
from spml_core.ui.images import pictures
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

EACH, LENGTHS = "each", (100, 1000, 10_000, 100_000)
PICTURES = 5
_COLUMNS = {
    "rank": "Rank",
    "image_id": "Image",
    "file_name": "File",
    "class": "Suggested class",
    "score": st.column_config.NumberColumn(
        "Score", format="%.3f", help="The model's output. It ranks; it is not a calibrated chance."
    ),
    "named": st.column_config.TextColumn("Named", help="The one class that the image has now."),
    "present": st.column_config.CheckboxColumn("Really there", help="By the full labels."),
}


def labels_to_check(store: Store, run: Run, per_class: int = review.PER_CLASS) -> None:
    """The list with its download and first photographs, and its precision if known."""
    if not review.reviewable([run]):
        st.info("This run had every label, so none is missing.")
        return
    lengths = {EACH: f"{per_class:,} of each class"}
    lengths |= {str(length): f"The {length:,} likeliest" for length in LENGTHS}
    with widgets.messages():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            length = url.select(
                "Labels to check",
                "to_check",
                list(lengths),
                format_func=lengths.get,
                help="Some of each class teach a model more: a common class fills one long list.",
                width=210,
            )
            if length == EACH:
                found = context.lab().review(store.name, per_class=per_class, run=run.key)
            else:
                found = context.lab().review(store.name, int(length), run=run.key)
            widgets.download(
                "List for annotators (CSV)",
                lambda: to_csv(found.for_annotators()),
                "labels-to-check.csv",
                help="With an empty column `present` for their answers.",
            )
            if length == EACH:
                same = {"run": run.key, "per_class": str(per_class), "section": "Questions"}
                context.link("check_labels", "Answer them by clicking", **same)
        st.markdown(found.describe())
        _pictures(store, found)
        if (curve := found.precision()) is not None:
            chance = (found.missing or 0) / found.unknown
            widgets.chart(figures.precision(curve, chance), "review-precision")
        widgets.table(found.table, "likely-missing", column_config=_COLUMNS, height=280)


def _pictures(store: Store, found: review.Review) -> None:
    """The likeliest of each of some classes."""
    lines = found.table.assign(row=found.rows).sort_values("score", ascending=False, kind="stable")
    lines = lines.drop_duplicates("class").head(PICTURES)
    truths = {True: "Yes. ", False: "No. ", None: ""}
    shots = [
        replace(
            shot,
            title=f"{line['class']}?",
            note=truths[line.get("present")] + f"Named: {line['named']}" * bool(line["named"]),
        )
        for shot, line in zip(
            pictures.shots(list(lines["row"])),
            lines.to_dict("records"),
            strict=True,
        )
    ]
    if (place := pictures.gallery(shots, "likeliest")) is not None:
        pictures.open_image(shots[place].row)
