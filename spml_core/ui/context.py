"""What every page works on: the workspace, the chosen dataset and the plugin."""

import os
from pathlib import Path
from typing import NoReturn

import streamlit as st

from spml_core.api.lab import Lab
from spml_core.jobs.queue import Queue
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.stores import DEMO, dataset_names, open_store
from spml_core.plugins import Plugin, read_plugin
from spml_core.serving import DASHBOARD
from spml_core.ui import url, widgets
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


def lab() -> Lab:
    return Lab(plugin=os.environ.get("SPML_PLUGIN"))


def workspace() -> Workspace:
    return Workspace()


def store() -> Store:
    return open_store(workspace(), st.session_state["dataset"])


def plugin() -> Plugin | None:
    return read_plugin(os.environ.get("SPML_PLUGIN"))


def bias_options() -> BiasOptions:
    """The default options, with the dashboard's plugin."""
    return BiasOptions(plugin=plugin())


def queue() -> Queue:
    """The queue that background workers serve. `plan.queue(context.queue())` starts a plan."""
    return Queue(workspace())


def scheduler() -> str | None:
    """The Dask scheduler that the dashboard was started with.

    Its replies can run code here, so no page may choose it.
    """
    return os.environ.get("SPML_SCHEDULER") or None


def page(name: str) -> Path:
    return DASHBOARD / "pages" / f"{name}.py"


def go_to(name: str, **selections: str) -> NoReturn:
    """Open a page on the current dataset, with selections as its URL would give them."""
    st.switch_page(page(name), query_params={"dataset": st.session_state["dataset"]} | selections)


def link(name: str, label: str, icon: str = "arrow_forward", **selections: str) -> None:
    query = {"dataset": st.session_state["dataset"]} | selections
    st.page_link(page(name), label=label, icon=f":material/{icon}:", query_params=query)


def choose_dataset() -> None:
    names = dataset_names(workspace()) or [DEMO]
    wanted = st.query_params.get("dataset", st.session_state.get("dataset", names[0]))
    if wanted not in names:
        url.leave_dataset()
        _start_over(names[0], f"There is no dataset called {wanted} here, so this is {names[0]}.")
    showing = wanted, open_store(workspace(), wanted).id
    shown, st.session_state["dataset-shown"] = (
        st.session_state.get("dataset-shown", showing),
        showing,
    )
    if shown[0] == wanted and shown != showing:
        _start_over(
            wanted, f"The dataset shown before was removed. This is a new one called {wanted}."
        )
    widgets.show_message("page")
    url.put("dataset", wanted)
    with st.sidebar:
        url.select("Dataset", "dataset", names, on_change=url.leave_dataset)
        if store().dataset.synthetic:
            st.badge("Synthetic data", icon=":material/science:", color="orange")


def _start_over(name: str, reason: str) -> NoReturn:
    """Run the page again, which discards a click that was meant for the dataset shown before."""
    url.put("dataset", name)
    widgets.leave_message("page", reason, kind="warning")
    st.rerun()
