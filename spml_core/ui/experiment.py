"""The one click that fills the Results page."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spml_core.lab.training import Plan, Request, plan_training
from spml_core.text import escape_markdown
from spml_core.training.protocols import PROTOCOLS
from spml_core.ui import context, jobs, url
from spml_core.ui.widgets import messages
from spml_core.workspace.store import Store


def offer(store: Store) -> None:
    """The button with its protocol switch, on the newest features."""
    row = st.container(horizontal=True, vertical_alignment="bottom")
    place = row.container(width="content")
    with row:
        protocol = choose_protocol()
    button(store, Request(protocol=protocol, scheduler=context.scheduler()), place)


def button(store: Store, settings: Request, place: DeltaGenerator, *, primary: bool = True) -> None:
    """Queues the paper's table with these features and protocol, and opens Results."""
    with messages():
        request = Request(
            features=settings.features, protocol=settings.protocol, scheduler=settings.scheduler
        )
        plan = plan_training(store, request)
        explain(plan, "The paper's experiment is its whole table, over three seeds. ")
        if place.button(
            "Run the paper's experiment",
            type="primary" if primary else "secondary",
            icon=":material/science:",
        ):
            plan.queue(jobs.queue())
            context.go_to("results", study=plan.title)


def choose_protocol() -> str:
    return url.select(
        "Protocol",
        "protocol",
        list(PROTOCOLS),
        widget=st.segmented_control,
        required=True,
        help="**paper** repeats the paper's search: small batches, 8 settings, 25 epochs. **fast** "
        "uses large batches and stops early. The ranking of losses can differ between them.",
    )


def explain(plan: Plan, lead: str = "") -> None:
    lines = [f"Left out: {bias}. {reason}" for bias, reason in plan.left_out.items()]
    st.caption("  \n".join(map(escape_markdown, [lead + plan.describe(), *lines])))
