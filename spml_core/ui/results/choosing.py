"""Choosing a table, and a cell of it."""

from collections.abc import Callable, Sequence

import streamlit as st

from spml_core.studies.runs.calls import WhichTable
from spml_core.studies.runs.measures import MEASURES
from spml_core.studies.runs.results import BASELINE, Table
from spml_core.ui import context, url
from spml_core.workspace.runs import Run


def choose_table(tables: Sequence[Table]) -> Table:
    """By default the first."""
    study = url.select(
        "Features and protocol",
        "study",
        list(dict.fromkeys(table.study for table in tables)),
        help="Results of different features or protocols never share a table.",
        width=230,
    )
    by_share = {table.full_fraction: table for table in tables if table.study == study}
    if len(by_share) == 1:
        return next(iter(by_share.values()))
    share = url.select(
        "Fully labelled",
        "share",
        list(by_share),
        format_func=lambda share: f"{100 * share:g}%",
        help="The share of training images that keep every label, as the Budget page measures.",
        width=130,
    )
    return by_share[share]


def which(table: Table) -> WhichTable:
    return WhichTable(study=table.study, full_fraction=table.full_fraction)


def address(run: Run, full_fraction: float) -> dict[str, str]:
    """The selections that show a run. The ceiling is in every table, so prefer this share's."""
    tables = context.lab().results(context.store().name)
    holding = [table for table in tables if (table.frame["key"] == run.key).any()]
    table = min(holding, key=lambda table: table.full_fraction != full_fraction)
    row, column = table.frame.loc[table.frame["key"] == run.key, ["row", "column"]].iloc[0]
    place = {"loss": row, "bias": column, "seed": str(run.spec.seed)}
    return {"study": table.study, "share": str(table.full_fraction)} | place


def choose_measure(table: Table) -> Table:
    measure = url.select(
        "Measure",
        "measure",
        list(MEASURES),
        widget=st.segmented_control,
        required=True,
        format_func=lambda key: MEASURES[key].title,
        label_visibility="collapsed",
    )
    return table.showing(measure)


def choose_cell(
    table: Table,
    prefix: str = "",
    default: tuple[str | None, str] = (None, "size"),
    on_row: Callable[[], None] = lambda: None,
) -> tuple[str, str]:
    label = "Loss" if table.frame["model"].nunique() == 1 else "Model and loss"
    width = min(max(140, 70 + 8 * max(map(len, table.rows()))), 210)
    with st.container(horizontal=True, width="content", gap="xsmall"):
        rows = table.rows()
        row = url.select(label, f"{prefix}loss", rows, default[0], on_change=on_row, width=width)
        return row, url.select("Bias", f"{prefix}bias", table.columns(row), default[1], width=135)


def choose_pair(table: Table, word: str) -> tuple[tuple[str, str], tuple[str, str]]:
    """Two cells. While they share a row, the second follows the first."""
    before = st.query_params.get("loss"), st.query_params.get("other_loss")

    def follow() -> None:
        if before[0] == before[1] or None in before:
            url.put("other_loss", st.query_params["loss"])

    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = choose_cell(table, on_row=follow)
        st.container(height=38, width="content", border=False, vertical_alignment="center").text(
            word
        )
        return first, choose_cell(table, "other_", (first[0], BASELINE))


def choose_run(runs: list[Run]) -> Run:
    by_seed = {run.spec.seed: run for run in runs}
    return by_seed[url.select("Seed", "seed", list(by_seed), width=90)]
