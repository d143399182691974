"""The one click that fills the Results page."""

import streamlit as st

from spml_core.errors import UserError
from spml_core.text import counted, duration, escape_markdown
from spml_core.training.protocols import PROTOCOLS
from spml_core.ui import context, url
from spml_core.workspace.store import Store


def offer(store: Store) -> None:
    """The button with its estimate. It queues the paper's table, under a link's `protocol`."""
    lab, protocol = context.lab(), url.one_of("protocol", list(PROTOCOLS), "fast")
    try:
        plan = lab.plan_training(
            store.name, protocol=protocol, answers=False, scheduler=context.scheduler()
        )
    except UserError as reason:
        st.info(escape_markdown(reason.message))
        return
    todo = len(plan.todo())
    label = "Run the paper's experiment" if todo else "See the experiment's results"
    if st.button(label, type="primary", icon=":material/science:"):
        lab.start(plan)
        context.go_to("results", study=plan.title, protocol=protocol)
    lines = [f"Left out: {bias}. {why.message}" for bias, why in plan.left_out.items()]
    if todo:
        wait = duration(plan.features.seconds + plan.seconds())
        estimate = f"It trains {counted(todo, 'model')} on {store.name}, in about {wait}."
        lines.insert(0, f"{estimate} {plan.features.download}")
    st.caption("  \n".join(map(escape_markdown, lines)))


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
