"""The sweep on the chosen dataset, with its single-positive runs for comparison."""

import pandas as pd
import streamlit as st

from spml_core.pipeline.feature_sets import feature_choices
from spml_core.pipeline.runs.planning import plan_training
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.pipeline.runs.sweep_job import THRESHOLDS, Point
from spml_core.studies.missing.sweep import (
    SINGLE,
    SWEEP_MECHANISMS,
    SweepSettings,
    class_slice,
    plan_sweep,
    random_map_at,
)
from spml_core.style import colour
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, jobs, url
from spml_core.ui.missing.experiment import measures_table, picture
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

ALL = " All classes"  # no class's name starts with a space


def show() -> None:
    store, scheduler = context.store(), context.scheduler()
    active = jobs.watch(
        jobs.of_dataset("sweep", "extract", "train"),
        news=lambda: (len(store.all(Point)), len(store.all(Run))),
    )
    offers, found = st.container(horizontal=True, vertical_alignment="center"), st.container()
    fold = st.expander("One class, another threshold or other features", icon=":material/tune:")
    with fold.container(horizontal=True, gap="medium"):
        shown = url.select("Class", "class", [ALL, *sorted(store.dataset.classes)])
        threshold = url.select(
            "Threshold", "dataset-threshold", THRESHOLDS, 0.5, widget=st.select_slider
        )
        features = url.select("Features", "features", feature_choices(store))
    one_class, busy = None if shown == ALL else shown, {job.kind for job in active}
    plan = plan_sweep(store, SweepSettings(features=features, scheduler=scheduler))
    curves = plan.curves(one_class=one_class, threshold=threshold, every_stored=True)
    if plan.todo() and "sweep" not in busy:
        if offers.button("Run the sweep", type="primary", icon=":material/play_arrow:"):
            plan.queue(context.queue())
            st.rerun()
        offers.caption(escape_markdown(plan.describe()))
    if curves.empty:
        return
    if SINGLE not in set(curves.mechanism) and "train" not in busy:
        if offers.button("Add single-positive runs", icon=":material/add:"):
            settings = TrainingSettings(losses=["an"], features=features, scheduler=scheduler)
            plan_training(store, settings).queue(context.queue())
            st.rerun()
        offers.caption("Trains on one label per image, under each bias, and marks that here.")
    with found:
        _curves(curves, one_class)
        st.caption(_caption(store, one_class))
    with st.expander("The numbers", icon=":material/table:"):
        measures_table(curves, "sweep", "mechanism", "bias")


def _caption(store: Store, one_class: str | None) -> str:
    dataset = store.dataset
    text = "Synthetic data. " * dataset.synthetic
    text += "Unknown labels count as absent (the loss `an`). Bands are the range over seeds."
    if one_class is None:
        return f"{text} Precision and recall pool all classes."
    tested = dataset.labels.present[dataset.splits.test, class_slice(store, one_class)].sum()
    return (
        f"{text} The share unlabelled is over all classes. The figures are those of "
        f"{escape_markdown(one_class)}, with {counted(tested, 'positive')} in the test split."
    )


def _curves(curves: pd.DataFrame, one_class: str | None) -> None:
    score = "mAP" if one_class is None else "average precision"
    lines = {title: curves[curves.mechanism == name] for name, title in SWEEP_MECHANISMS.items()}
    runs = curves[curves.mechanism == SINGLE]
    picture(
        "sweep",
        measures=["map", "recall", "precision", "mean_risk", *["c"] * (one_class is not None)],
        lines=[{"title": title, "rows": rows} for title, rows in lines.items() if len(rows)],
        runs=runs.assign(colour=runs.bias.map(colour)),
    )
    if curves["map"].isna().all():
        st.info("This class has no positive in the test split, so its ranking cannot be scored.")
        return
    sentences = [
        f"{title}, {score} goes from {line['map'].iloc[0]:.1f} with {line.missing.iloc[0]:.0%} "
        f"unlabelled to **{line['map'].iloc[-1]:.1f}** with {line.missing.iloc[-1]:.0%}."
        for title, line in lines.items()
        if len(line) > 1
    ]
    if len(runs):
        scores = (
            f"**{run.map:.1f}** ({escape_markdown(str(run.bias))})" for run in runs.itertuples()
        )
        share = runs.missing.iloc[0]
        sentences.append(
            f"One label per image leaves out {share:.0%}, and scores {', '.join(scores)}."
        )
        if pd.notna(random := random_map_at(curves, share)):
            sentences.append(f"The random curve is at {random:.1f} there.")
    st.markdown(" ".join(sentences) or "The curves fill in as more models finish.")
