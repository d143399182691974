"""The Runs section, which shows one run in detail, and the Compare section for two cells."""

import streamlit as st

from spml_core.pipeline.runs.records import (
    edges,
    score_table,
    truth_table,
    was_trained,
    weights_npz,
)
from spml_core.studies.results import comparison
from spml_core.studies.results.curves import BY_EPOCH, of_classes, of_search
from spml_core.studies.results.figures import gaps, seed_points
from spml_core.studies.results.table import MEASURES, ResultTable
from spml_core.text import counted, escape_markdown, to_plain_csv
from spml_core.ui import context, url, widgets
from spml_core.ui.check_labels.listing import labels_to_check
from spml_core.ui.results import curves
from spml_core.ui.results.choosing import choose_cell, choose_pair, choose_run
from spml_core.workspace.runs import Run

_NUMBER = st.column_config.NumberColumn
_COLUMNS = {
    "lr": "Learning rate",
    "k": _NUMBER("k", format="%.2f", help="The classes in an image that the loss expects."),
    "val_map": _NUMBER("Validation mAP", format="%.1f"),
    "test_map": _NUMBER("Test mAP", format="%.1f"),
    "auroc": "AUROC",
}


def show(table: ResultTable) -> None:
    store = table.store
    with st.container(horizontal=True, vertical_alignment="bottom"):
        run = choose_run(table.cell(*choose_cell(table)))
        stem = f"{run.spec.method.name}-{run.spec.bias}-{run.spec.seed}".replace(" ", "-")
        widgets.download(
            "Test scores",
            lambda: to_plain_csv(score_table(store, run)),
            f"{stem}-scores.csv",
        )
        widgets.download(
            "True labels",
            lambda: to_plain_csv(truth_table(store)),
            f"{stem}-scores.labels.csv",
        )
        if run.weights:
            weights = f"{stem}-weights.npz"
            widgets.download("Weights", lambda: weights_npz(store, run), weights)
    _figures(run)
    curves.draw(of_search(store, run), "search", BY_EPOCH, height=280)
    if was_trained(run) and run.spec.method.traits.reads_regions and run.spec.biased:
        st.caption(
            "This model trains in two stages. The second trains a new layer on the labels as the "
            "first stage completed them."
        )
    names = sorted(store.dataset.classes)
    chosen = url.multiselect("Curves of classes", "curves", names, [], placeholder="Add a class")
    found = of_classes(store, run, chosen)
    curves.draw(found, "classes", ("precision-recall", "roc"), height=280)
    for note in found.notes:
        st.caption(escape_markdown(note))
    reviewable = run.weights and store.is_current
    if reviewable and url.toggle("Show the training labels that it finds missing", "review"):
        labels_to_check(store, run)

    st.subheader("Every run in this table", anchor=False)
    shown = table.frame.assign(
        loss=table.frame["row"],
        bias=table.frame["column"],
        parameters=table.frame["parameters"].map(lambda values: str(values or "")),
    )
    shown = shown.drop(columns=["row", "column", "features", "biased", "keeps_all"])
    titles = {name: name.replace("_", " ").capitalize() for name in shown.columns}
    widgets.table(shown, "runs", column_config=titles | _COLUMNS, placeholder="–")
    context.link("datasets", "Remove runs", "delete", stored="run")


def _figures(run: Run) -> None:
    cut = f" Over all test labels, from a probability of {run.threshold:g}."
    with st.container(horizontal=True):
        for measure in MEASURES.values():
            value = getattr(run, measure.column)
            st.metric(
                f"Test {measure.title}",
                "undefined" if value is None else measure.text(value),
                help=measure.help + cut * measure.thresholded,
            )
        if was_trained(run):
            st.metric("Best epoch", run.epoch, help="Chosen on validation, as every setting is.")
    if not run.weights:
        st.caption(":material/input: It holds scores alone, and no weights or epochs.")
    if edge := edges(run):
        st.caption(f":material/flag: The best setting was at the limit of those tried: {edge}.")
    if run.diverged:
        st.caption(f":material/flag: {counted(len(run.diverged), 'setting')} diverged.")


def compare(table: ResultTable) -> None:
    first, second = choose_pair(table, "minus")
    answer = st.container()
    widgets.chart(seed_points(table), "seeds")
    if first == second:
        answer.info("Choose two different cells.")
        return
    with answer, st.spinner("Resampling the test images"):
        difference = comparison.compare(table.store, table.cell(*first), table.cell(*second))
        answer.info(escape_markdown(difference.verdict()), icon=":material/straighten:")
        if difference.error_from_seeds is not None:
            answer.caption(
                f"Standard error: {difference.error_from_seeds:.2f} from seeds, and "
                f"{difference.error_from_images:.2f} from resampling the test images."
            )
        two_rows = first[1] == second[1] and gaps(table, first[0], second[0])
    if two_rows:
        with answer:
            widgets.chart(two_rows, "gaps")
