"""The table beside the published one, and what it says."""

import streamlit as st

from spml_core.studies.runs import figures as plots
from spml_core.studies.runs import per_class, published
from spml_core.studies.runs.observations import observe
from spml_core.studies.runs.results import Table
from spml_core.text import escape_markdown
from spml_core.ui import context, widgets
from spml_core.ui.results import terms


def show(table: Table) -> None:
    found = observe(table.cells)
    ours, theirs = st.columns([max(table.cells["column"].nunique(), 4) + 1, 4.5], gap="medium")
    with ours:
        st.markdown(
            "**Your runs: test mAP**" + " :orange-badge[synthetic]" * table.store.dataset.synthetic,
            help="Mean average precision, from 0 to 100: how well the model ranks the images that "
            "hold a class above those that do not. Mean ± deviation over n seeds. Orange is worse "
            "than the same loss under uniform, blue is better. `full` keeps every label.",
        )
        widgets.chart(plots.heatmap(table.cells), "heatmap")
    with theirs:
        st.markdown(
            "**The paper's Table 1** :gray-badge[published, on COCO 2014]", help=published.PAPER
        )
        widgets.chart(plots.heatmap(published.published_cells()), "published")
    terms.explain(table.runs.values())

    if found is None:
        st.info("To see what a bias costs, train one loss under uniform and under another bias.")
        context.link("train", "Train more")
    else:
        charts = [plots.changes(found.by_bias, "Bias"), plots.changes(found.by_loss, "Loss"), None]
        for column, (question, answer), chart in zip(
            st.columns(3, border=True), found.sentences.items(), charts, strict=False
        ):
            with column:
                st.markdown(f"**{question}**  \n{escape_markdown(answer)}")
                if chart:
                    widgets.chart(chart, f"change-{question}")
                else:
                    st.caption("Small gaps may be noise. The Compare section tests them.")
    if warning := per_class.scarcity_warning(table.store):
        st.warning(escape_markdown(warning), icon=":material/warning:")
    if warning := table.edge_warning():
        st.caption(f":material/flag: {warning} The Runs section shows which.")

    st.subheader("How this study differs from the paper's", anchor=False)
    widgets.table(
        published.departures(table.store, list(table.runs.values())), "settings", height="content"
    )
    st.caption("On the published table. " + " ".join(published.NOTES))
