"""Trying to undo a bias with other models, and the class names that they read."""

from collections.abc import Mapping

import streamlit as st

from spml_core.errors import UserError
from spml_core.pipeline.runs.explanations import trust_summary
from spml_core.studies.results.table import ResultTable
from spml_core.text import escape_markdown, to_csv
from spml_core.training.models import MODELS
from spml_core.training.two_stage.guesses import LEAST_EVIDENCE
from spml_core.ui import context, widgets
from spml_core.ui.results.choosing import choose_cell, choose_run, which


def offer(table: ResultTable, names: Mapping[str, str] | None = None) -> None:
    """One click, with its estimate. With `names`, for those descriptions of classes."""
    lab, name = context.lab(), table.store.name
    try:
        plan = lab.plan_undoing(name, names=names, scheduler=context.scheduler(), **which(table))
    except UserError as reason:
        st.caption(escape_markdown(f"Other models cannot be tried here. {reason.message}"))
        return
    there = {"study": plan.title, "share": str(table.full_fraction)}
    if not plan.todo():
        if plan.title != table.study:
            context.link("results", "See how far other models undo it", **there)
        return
    reads = any(MODELS[model].reads_names for model in plan.request.models)
    idea = "Can a model win back what biased labels cost? It can look at each region of an image"
    idea += ", and read what the classes are called." if reads else ", so that small objects count."
    where = f" The runs make a table of their own: {plan.title}." * (plan.title != table.study)
    with st.container(horizontal=True, vertical_alignment="center", border=True):
        label = "Train with these words" if names else "Try to undo it"
        if st.button(label, type="primary", icon=":material/auto_fix_high:"):
            lab.start(plan)
            context.go_to("results", **there)
        with st.container(gap=None):
            if not names:
                st.markdown(idea)
            st.caption(escape_markdown(f"{plan.describe()}{where}"))


def with_names(table: ResultTable) -> list[str]:
    """The rows whose runs judged class names."""
    judged = [bool(run.findings.get("trusted")) for run in table.shown_runs()]
    return list(table.frame.loc[judged, "row"].unique())


def show_names(table: ResultTable) -> None:
    lab, store, judged = context.lab(), table.store, table.arranged(with_names(table), {})
    with st.container(horizontal=True, vertical_alignment="bottom"):
        run = choose_run(judged.cell(*choose_cell(judged)))
    st.markdown(escape_markdown(" ".join(trust_summary(store, [run]))))
    st.caption(
        "A name is trusted if the images labelled with its class also look like it to the "
        f"backbone: their **evidence** must reach {LEAST_EVIDENCE:g}, or less for a very common "
        "class. A class with no label follows the majority. To describe a class in other words, "
        "edit **Read as**."
    )
    trust = lab.name_trust(store.name, run.key).sort_values("evidence", ignore_index=True)
    config, action = st.column_config, st.container()
    edited = st.data_editor(
        trust,
        key=f"names-{run.key}",
        hide_index=True,
        disabled=[column for column in trust.columns if column != "read_as"],
        column_config={
            "class": "Class",
            "read_as": config.TextColumn("Read as", width="large"),
            "evidence": config.ProgressColumn(
                "Evidence", format="%.1f", min_value=0, max_value=4, width="medium"
            ),
            "trusted": "Trusted",
            "weight": config.NumberColumn("Weight", help="Of its name, beside what was learnt."),
        },
    )
    words = edited["read_as"].fillna("").str.strip()
    if (words != trust["read_as"]).any():
        other = (words != "") & (words != edited["class"])
        with action:
            offer(table, dict(zip(edited["class"][other], words[other], strict=True)))
    widgets.download("CSV", lambda: to_csv(edited), "names.csv", type="tertiary")
