"""The labels that a run thinks are missing. The Results page shows this section too."""

import streamlit as st

from spml_core.studies.answers import review
from spml_core.studies.budget import figures as plots
from spml_core.studies.runs import results
from spml_core.text import escape_markdown, to_csv
from spml_core.ui import context, url, widgets
from spml_core.ui.images.pictures import thumbnails
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

LENGTHS = (100, 1000, 10_000, 100_000)
PICTURES = 6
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


def from_any_study(store: Store) -> None:
    studies = results.studies(store)
    title = url.select("Study", "study", list(studies), width=480) if studies else ""
    from_runs(store, studies.get(title, []))


def from_runs(store: Store, runs: list[Run]) -> None:
    """`labels_to_check` for a choice among one study's runs."""
    by_key = {run.key: run for run in review.reviewable(runs)}
    if not by_key:
        st.info("A list of labels to check needs a run that was trained on incomplete labels.")
        context.link("train", "Train one")
        return
    names = review.run_names(list(by_key.values()))
    key = url.select(
        "Run", "run", list(names), next(iter(by_key)), format_func=names.get, width=480
    )
    labels_to_check(store, by_key[key])


def labels_to_check(store: Store, run: Run) -> None:
    """The ranked list with its download and first photographs, and its precision if known."""
    if not review.reviewable([run]):
        st.info("This run had every label, so none is missing.")
        return
    with widgets.messages():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            length = url.select(
                "Labels to check",
                "to_check",
                LENGTHS,
                review.LENGTH,
                format_func="{:,}".format,
                help="Only labels that the run was told nothing about, the likeliest first.",
                width=150,
            )
            found = review.review(store, run, length)
            widgets.download(
                "List for annotators (CSV)",
                lambda: to_csv(found.for_annotators()),
                "labels-to-check.csv",
                help="With an empty column `present` for their answers.",
            )
        st.markdown(found.describe())
        _pictures(store, found)
        if (curve := found.precision()) is not None:
            chance = (found.missing or 0) / found.unknown
            widgets.chart(plots.precision(curve, chance), "review-precision")
        widgets.table(found.table, "likely-missing", column_config=_COLUMNS, height=280)


def _pictures(store: Store, found: review.Review) -> None:
    first = found.table.assign(row=found.rows).drop_duplicates("row").head(PICTURES)
    with st.container(horizontal=True):
        for line in first.to_dict("records"):
            with st.container(width=150, gap=None):
                if thumbnails(store, [line["row"]], width=150) is not None:
                    context.go_to("images", image=str(line["row"]))
                truth = {True: " :green[Yes]", False: " :red[No]", None: ""}[line.get("present")]
                named = f"  \nNamed: {escape_markdown(line['named'])}" if line["named"] else ""
                st.caption(f"**{escape_markdown(line['class'])}?**{truth}{named}")
