"""One run up close, and the list of them all."""

import streamlit as st

from spml_core.studies.runs import curves, run_details
from spml_core.studies.runs.results import Table, edges
from spml_core.text import counted, to_csv
from spml_core.ui import context, url, widgets
from spml_core.ui.budget.review import labels_to_check
from spml_core.ui.results.choosing import choose_cell, choose_run
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

_NUMBER = st.column_config.NumberColumn
_COLUMNS = {
    "lr": "Learning rate",
    "k": _NUMBER("k", format="%.2f", help="The classes in an image that the loss expects."),
    "val_map": _NUMBER("Validation mAP", format="%.1f"),
    "test_map": _NUMBER("Test mAP", format="%.1f"),
    "auroc": "AUROC",
}


def show(table: Table) -> None:
    store, lab = table.store, context.lab()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        run = choose_run(table.cell(*choose_cell(table)))
        stem = f"{run.spec.method.loss}-{run.spec.bias}-{run.spec.seed}"
        widgets.download(
            "Test scores", lambda: to_csv(lab.scores(store.name, run.key)), f"{stem}-scores.csv"
        )
        widgets.download("Weights", lambda: lab.weights(store.name, run.key), f"{stem}-weights.npz")
    _figures(run)
    learning = run_details.learning_curves(store, run)
    for column, value in zip(st.columns(2), ("val_map", "loss"), strict=True):
        with column:
            widgets.chart(curves.learning(learning, value), f"curve-{value}")
    _precision_recall(store, run)
    if url.toggle("Show the training labels that this run finds most probably missing", "review"):
        labels_to_check(store, run)

    st.subheader("Every run in this table", anchor=False)
    shown = table.frame.assign(
        loss=table.frame["row"],
        bias=table.frame["column"],
        parameters=table.frame["parameters"].map(lambda values: str(values or "")),
    )
    shown = shown.drop(columns=["row", "column", "features", "biased", "keeps_all"])
    names = {name: name.replace("_", " ").capitalize() for name in shown.columns}
    widgets.table(shown, "runs", column_config=names | _COLUMNS, placeholder="–")


def _figures(run: Run) -> None:
    pooled = f"Over all test labels, counting a probability of {run.threshold:g} or more as a yes."
    with st.container(horizontal=True):
        st.metric("Test mAP", f"{run.test_map:.1f}")
        st.metric("Precision", _share(run.precision), help=pooled)
        st.metric("Recall", _share(run.recall), help=pooled)
        st.metric("AUROC", _share(run.auroc), help="The mean over classes. 0.5 is chance.")
        st.metric("Best epoch", run.epoch, help="Chosen on validation, as every setting is.")
    if edge := edges(run):
        st.caption(f":material/flag: Its best setting is at the edge of the search: {edge}.")
    if run.diverged:
        st.caption(f":material/flag: {counted(len(run.diverged), 'candidate')} diverged.")


def _precision_recall(store: Store, run: Run) -> None:
    names = sorted(store.dataset.classes)
    chosen = url.multiselect(
        "Precision-recall curves of classes", "curves", names, [], placeholder="Add a class"
    )
    found = run_details.precision_recall_curves(store, run, chosen)
    widgets.chart(curves.precision_recall(found), "precision-recall")


def _share(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
