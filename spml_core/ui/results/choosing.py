"""Choosing a table, and a cell of it."""

import streamlit as st

from spml_core.studies.runs import results
from spml_core.studies.runs.results import Table
from spml_core.ui import url
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store


def choose_table(store: Store, studies: dict[str, list[Run]]) -> Table:
    study = url.select(
        "Features and protocol",
        "study",
        list(studies),
        help="Results of different features or protocols never share a table.",
        width=300,
    )
    tables = results.tables(store, study, studies[study])
    if len(tables) == 1:
        return next(iter(tables.values()))
    share = url.select(
        "Fully labelled",
        "share",
        list(tables),
        format_func="{:.1%}".format,
        help="The share of training images that keep every label, as the Budget page measures.",
        width=130,
    )
    return tables[share]


def choose_cell(table: Table, prefix: str = "", column: str = "size") -> tuple[str, str]:
    with st.container(horizontal=True, width="content"):
        row = url.select("Loss", f"{prefix}loss", table.rows(), width=170)
        return row, url.select("Bias", f"{prefix}bias", table.columns(row), column, width=170)


def choose_run(runs: list[Run]) -> Run:
    by_seed = {run.spec.seed: run for run in runs}
    return by_seed[url.select("Seed", "seed", list(by_seed), width=100)]
