"""The button that runs the paper's experiment, on Overview and on an empty Results page."""

import streamlit as st

from spml_core.errors import UserError
from spml_core.pipeline.runs.planning import plan_training
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.text import counted, duration, escape_markdown
from spml_core.training.protocols import PROTOCOLS
from spml_core.ui import context, url
from spml_core.workspace.store import Store


def offer(store: Store) -> None:
    """Draw the button with its time estimate. A click queues the runs and opens Results."""
    settings = paper_settings()
    try:
        plan = plan_training(store, settings)
    except UserError as reason:
        st.info(escape_markdown(reason.message))
        return
    todo = len(plan.todo())
    label = "Run the paper's experiment" if todo else "See the experiment's results"
    if st.button(label, type="primary", icon=":material/science:"):
        plan.queue(context.queue())
        context.go_to("results", study=plan.title, protocol=settings.protocol)
    lines = [f"Left out: {bias}. {why.message}" for bias, why in plan.left_out.items()]
    if todo:
        wait = duration(plan.features.seconds + plan.seconds())
        estimate = f"It trains {counted(todo, 'model')} on {store.name}, in about {wait}."
        lines.insert(0, f"{estimate} {plan.features.download}")
    st.caption("  \n".join(map(escape_markdown, lines)))


def paper_settings() -> TrainingSettings:
    """Return the settings of the paper's table, under the protocol that the URL names."""
    return TrainingSettings(
        protocol=url.one_of("protocol", list(PROTOCOLS), TrainingSettings.protocol),
        answers=False,
        options=context.bias_options(),
        scheduler=context.scheduler(),
    )
