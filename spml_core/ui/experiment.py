"""The one click that fills the Results page."""

from dataclasses import replace

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spml_core.errors import UserError
from spml_core.studies.runs.planning import Plan, Request, plan_training
from spml_core.text import duration, escape_markdown
from spml_core.training.protocols import PROTOCOLS
from spml_core.ui import context, jobs, url
from spml_core.workspace.store import Store

BUTTON_WIDTH = 210  # alike, so that the estimates beside two buttons line up


def offer(store: Store) -> None:
    """The button with its protocol switch, on the newest features."""
    row = st.container(horizontal=True, vertical_alignment="bottom")
    place = row.container(width="content")
    with row:
        protocol = choose_protocol()
    button(store, Request(protocol=protocol, scheduler=context.scheduler()), place)


def button(store: Store, settings: Request, place: DeltaGenerator, *, primary: bool = True) -> None:
    """Queues the paper's table with these features and protocol, and opens Results."""
    request = Request(
        features=settings.features, protocol=settings.protocol, scheduler=settings.scheduler
    )
    try:
        plan = plan_training(store, request)
    except UserError as reason:
        st.info(escape_markdown(reason.message))
        return
    clicked = place.button(
        "Run the paper's experiment",
        type="primary" if primary else "secondary",
        icon=":material/science:",
        width=BUTTON_WIDTH,
    )
    explain(plan, "Its whole table, over three seeds")
    if clicked:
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


def explain(plan: Plan, what: str) -> None:
    """What a button would do and how long it should take, under each protocol."""
    text = f"**{what}.** {escape_markdown(plan.describe())}"
    for name in PROTOCOLS:
        if name != plan.request.protocol:
            other = plan_training(plan.store, replace(plan.request, protocol=name))
            if seconds := other.seconds():
                text += f" With the *{name}* protocol, about {duration(seconds)}."
    lines = [
        escape_markdown(f"Left out: {bias}. {why.message}") for bias, why in plan.left_out.items()
    ]
    st.caption("  \n".join([text, *lines]))
