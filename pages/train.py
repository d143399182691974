import streamlit as st

from spml_core.errors import UserError
from spml_core.text import escape_markdown
from spml_core.ui import context, jobs, widgets
from spml_core.ui.train import board, form, live

widgets.heading(
    "Train",
    "A bias picks each image's one label, and a loss deals with the unknown rest. "
    "Work goes on if you close this page.",
)
store = context.store()
picture = st.container()
with picture:
    for note in context.lab().outdated_features(store.name):
        st.warning(escape_markdown(note.message))

try:
    grid = context.lab().plan_grid(store.name, **form.ask(store))
except UserError as error:
    picture.error(escape_markdown(error.message), icon=":material/error:")
else:
    with picture:
        board.show(grid, board.train_all)
        for bias, reason in grid.plans[0].left_out.items():
            st.caption(escape_markdown(f"Left out: {bias}. {reason.message}"))

st.subheader("Jobs", anchor=False)
jobs.watch(
    lambda job: job.dataset == store.name and job.store in (store.id, None),
    history=4,
    details=live.curves,
    empty="Nothing has been queued for this dataset yet.",
)
