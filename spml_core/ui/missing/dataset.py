"""The training experiment on the chosen dataset, beside its single-positive runs."""

import pandas as pd
import streamlit as st

from spml_core.studies.features.feature_sets import feature_choices
from spml_core.studies.missing.figures.curves import sweep_figure
from spml_core.studies.missing.multilabel import SWEEP_MECHANISMS, THRESHOLDS
from spml_core.studies.missing.sweeps import SINGLE, SweepPlan, plan_sweep, random_map_at
from spml_core.studies.runs.planning import Request, plan_training
from spml_core.text import counted, escape_markdown
from spml_core.ui import context, jobs, url
from spml_core.ui.missing.words import GLOSSARY, curves_table, number
from spml_core.ui.widgets import chart
from spml_core.workspace.runs import Run
from spml_core.workspace.sweeps import Point

ALL = " All classes"  # no class's name starts with a space


def show() -> None:
    store = context.store()
    left, right = st.columns([1, 3], gap="medium")
    with left:
        features = url.select("Features", "features", feature_choices(store))
        shown = url.select("Class", "class", [ALL, *sorted(store.dataset.classes)])
        threshold = url.select(
            "Threshold",
            "dataset-threshold",
            THRESHOLDS,
            0.5,
            widget=st.select_slider,
            help="For precision and recall: a class is predicted when its risk is at least this.",
        )
    with right:
        active = jobs.watch(
            jobs.of_dataset("sweep", "extract", "train"),
            news=lambda: (len(store.all(Point)), len(store.all(Run))),
        )
    plan = plan_sweep(store, features=features, scheduler=context.scheduler())
    one_class = None if shown == ALL else shown
    with right, st.spinner("Reading the stored models"):
        curves = plan.curves(one_class=one_class, threshold=threshold, every_stored=True)
    kinds = set(curves.get("mechanism", []))
    with left if kinds else right:
        if not kinds:
            st.info(
                f"Do the same lessons hold on {escape_markdown(store.name)}? A sweep hides more "
                "and more of its training positives, trains a linear head each time, and scores it "
                "on the complete test labels. It runs in the background.",
                icon=":material/science:",
            )
        if plan.todo() and not any(job.kind == "sweep" for job in active):
            _offer_sweep(plan)
        if kinds and SINGLE not in kinds and not any(job.kind == "train" for job in active):
            _offer_runs(features)
    if kinds:
        with right:
            _curves(plan, curves, one_class)


def _offer_sweep(plan: SweepPlan) -> None:
    if st.button("Run the sweep", type="primary", icon=":material/play_arrow:"):
        plan.queue(jobs.queue())
        st.rerun()
    st.caption(escape_markdown(plan.describe()))


def _offer_runs(features: str) -> None:
    if st.button("Add single-positive runs", icon=":material/add:"):
        request = Request(losses=["an"], features=features, scheduler=context.scheduler())
        plan_training(context.store(), request).queue(jobs.queue())
        st.rerun()
    st.caption("Trains `an` on one label an image, under each bias, and marks it on these axes.")


def _curves(plan: SweepPlan, curves: pd.DataFrame, one_class: str | None) -> None:
    score = "mAP" if one_class is None else "AP"
    st.markdown(
        _finding(curves, score),
        help="**AP** (average precision, 0 to 100) is the area under a class's precision–recall "
        f"curve, and **mAP** its mean over the classes.\n\n{GLOSSARY}",
    )
    lines = {
        title: curves[curves.mechanism == name]
        for name, title in SWEEP_MECHANISMS.items()
        if name in set(curves.mechanism)
    }
    chart(sweep_figure(lines, curves[curves.mechanism == SINGLE], score), "sweep")
    dataset = plan.store.dataset
    positives = round(curves.true_rate.iloc[0] * len(dataset.splits.test))
    about = (
        "Precision and recall pool all classes."
        if one_class is None
        else f"The share unlabelled is over all classes; the last panel shows what that leaves of "
        f"this one. It has {counted(positives, 'positive')} in the test split."
    )
    st.caption(
        ("Synthetic data. " if dataset.synthetic else "")
        + "`an` (unknown labels count as absent) under the `fast` protocol; validation and test "
        "labels stay complete. Bands are the range over seeds. Diamonds are stored runs on one "
        f"label an image, at the share that this leaves out. {about}"
    )
    curves_table(curves, "sweep", "mechanism", "bias")


def _finding(curves: pd.DataFrame, score: str) -> str:
    sentences = []
    for name, title in SWEEP_MECHANISMS.items():
        if len(line := curves[curves.mechanism == name]) > 1:
            first, last = line.iloc[0], line.iloc[-1]
            sentences.append(
                f"{title}, {score} goes from {number(first['map'], 1)} with {first.missing:.0%} "
                f"unlabelled to **{number(last['map'], 1)}** with {last.missing:.0%}."
            )
    if len(runs := curves[curves.mechanism == SINGLE]):
        share = runs.missing.iloc[0]
        scores = ", ".join(
            f"**{number(value, 1)}** ({escape_markdown(bias)})"
            for bias, value in zip(runs.bias, runs["map"], strict=True)
        )
        random = random_map_at(curves, share)
        beside = "" if pd.isna(random) else f"; the random curve is at {random:.1f} there"
        sentences.append(f"One label an image leaves out {share:.0%} and scores {scores}{beside}.")
    return " ".join(sentences) or "The curves fill in as more models finish."
