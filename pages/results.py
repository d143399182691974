import streamlit as st

from spml_core.studies.runs import published, results
from spml_core.studies.runs.figures import heatmap
from spml_core.ui import context, experiment, jobs, url, widgets
from spml_core.ui.results import choosing, classes, compare, export, runs, table, terms
from spml_core.workspace.runs import Run

SECTIONS = {
    "Table": table.show,
    "Compare": compare.show,
    "Classes": classes.show,
    "Runs": runs.show,
    "Export": export.show,
}

widgets.heading("Results", "What does each bias cost each loss, and on which classes?")
store = context.store()
working = jobs.watch(jobs.of_dataset("train", "extract"), news=lambda: store.count(Run))
studies = results.studies(store)

if working and st.query_params.get("study", next(iter(studies), "")) not in studies:
    st.info("Cells will appear here as their runs finish. Meanwhile, this is the paper's table.")
    if studies:
        st.button("Show the earlier results", on_click=url.put, args=("study", next(iter(studies))))
elif studies:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        section = url.section("section", list(SECTIONS))
        chosen = choosing.choose_table(store, studies)
    SECTIONS[section](chosen)
    st.stop()
else:
    st.markdown("This dataset has no runs yet. One click makes your own version of this table.")
    experiment.offer(store)

st.markdown("**The paper's Table 1: test mAP** :gray-badge[published, on COCO 2014]")
widgets.chart(heatmap(published.published_cells()), "published", width=620)
terms.explain()
st.caption(" ".join(published.NOTES))
