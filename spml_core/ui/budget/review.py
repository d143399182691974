"""The labels that a run thinks are missing. The Results page shows this section too."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import streamlit as st

from spml_core.studies.answers import review
from spml_core.studies.budget import figures as plots
from spml_core.studies.budget import pricing
from spml_core.studies.budget.cheapest import Recommendation
from spml_core.studies.runs import results
from spml_core.text import to_csv
from spml_core.ui import context, url, widgets
from spml_core.ui.images import pictures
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


def from_runs(store: Store, runs: list[Run], advice: Sequence[Recommendation] = ()) -> None:
    """`labels_to_check` for a choice among one study's runs: at first, a recommended plan's."""
    by_key = {run.key: run for run in review.reviewable(runs) if not run.spec.study.checked}
    if not by_key:
        st.info("A list of labels to check needs a run that was trained on incomplete labels.")
        context.link("train", "Train one")
        return
    plans = {each.plan["run"]: each.plan for each in advice if each.plan}
    names = review.run_names(list(by_key.values()))
    advised = {key: f"Recommended: {names[key]}" for key in plans if key in names}
    names = advised | {key: name for key, name in names.items() if key not in advised}
    key = next(iter(advised or by_key))
    # A choice holds until the recommendation changes.
    if st.session_state.setdefault("advised", key) != key:
        st.session_state["advised"] = key
        url.put("run", key)
    key = url.select("Run", "run", list(names), key, format_func=names.get, width=480)
    if by_key[key].spec.full_fraction:
        widgets.download(
            "Images to label fully (CSV)",
            partial(to_csv, pricing.images_to_label(store, by_key[key].spec)),
            "images-to-label.csv",
        )
    labels_to_check(store, by_key[key], plans.get(key, {}).get("per_class") or None)


def labels_to_check(store: Store, run: Run, per_class: int | None = None) -> None:
    """The ranked list with its download and first photographs, and its precision if known."""
    if not review.reviewable([run]):
        st.info("This run had every label, so none is missing.")
        return
    with widgets.messages():
        with st.container(horizontal=True, vertical_alignment="bottom"):
            length = per_class or url.select(
                "Labels to check",
                "to_check",
                LENGTHS,
                review.LENGTH,
                format_func="{:,}".format,
                help="Only labels that the run was told nothing about, the likeliest first.",
                width=150,
            )
            found = context.lab().review(store.name, length, per_class=per_class, run=run.key)
            widgets.download(
                "List for annotators (CSV)",
                lambda: to_csv(found.for_annotators()),
                "labels-to-check.csv",
                help="With an empty column `present` for their answers.",
            )
            context.link("check_labels", "Answer them here", run=run.key, section="Questions")
        st.markdown(found.describe())
        _pictures(store, found)
        if (curve := found.precision()) is not None:
            chance = (found.missing or 0) / found.unknown
            widgets.chart(plots.precision(curve, chance), "review-precision")
        widgets.table(found.table, "likely-missing", column_config=_COLUMNS, height=280)


def _pictures(store: Store, found: review.Review) -> None:
    once = "class" if found.per_class else "row"
    lines = found.table.assign(row=found.rows).drop_duplicates(once).head(PICTURES)
    truths = {True: "Yes. ", False: "No. ", None: ""}
    shots = [
        replace(
            shot,
            title=f"{line['class']}?",
            note=truths[line.get("present")] + f"Named: {line['named']}" * bool(line["named"]),
        )
        for shot, line in zip(
            context.lab().shots(store.name, list(lines["row"])),
            lines.to_dict("records"),
            strict=True,
        )
    ]
    if (place := pictures.gallery(shots, "likeliest")) is not None:
        pictures.open_image(shots[place].row)
