"""The one click that fills the Results page."""

import streamlit as st

from spml_core.errors import UserError
from spml_core.text import duration, escape_markdown
from spml_core.training.protocols import PROTOCOLS
from spml_core.ui import context, url
from spml_core.workspace.store import Store


def offer(store: Store) -> None:
    """The button with its protocol switch and its estimate. It queues the paper's table."""
    lab, row = context.lab(), st.container(horizontal=True, vertical_alignment="bottom")
    place = row.container(width="content")
    with row:
        protocol = choose_protocol()
    try:
        plans = {
            name: lab.plan_training(
                store.name, protocol=name, answers=False, scheduler=context.scheduler()
            )
            for name in PROTOCOLS
        }
    except UserError as reason:
        st.info(escape_markdown(reason.message))
        return
    plan = plans.pop(protocol)
    if place.button("Run the paper's experiment", type="primary", icon=":material/science:"):
        lab.start(plan)
        context.go_to("results", study=plan.title, protocol=protocol)
    text = escape_markdown(plan.describe())
    for name, other in plans.items():
        if other.todo():
            text += f" With the *{name}* protocol, about {duration(other.seconds())}."
    lines = [f"Left out: {bias}. {why.message}" for bias, why in plan.left_out.items()]
    st.caption("  \n".join([text, *map(escape_markdown, lines)]))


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
