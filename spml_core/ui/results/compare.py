"""Each seed's point, and the interval for a gap."""

import streamlit as st

from spml_core.studies.runs.comparison import Difference
from spml_core.studies.runs.figures import seed_points
from spml_core.studies.runs.results import Table
from spml_core.text import escape_markdown
from spml_core.ui import context, widgets
from spml_core.ui.results.choosing import choose_pair, which


def show(table: Table) -> None:
    first, second = choose_pair(table, "minus")
    answer = st.container()
    widgets.chart(seed_points(table), "seeds")
    with answer:
        if first == second:
            st.info("Choose two different cells.")
            return
        keys = tuple(tuple(run.key for run in table.cell(*cell)) for cell in (first, second))
        difference = _compare(table, ":".join(first), ":".join(second), keys)
        st.info(escape_markdown(difference.verdict()), icon=":material/straighten:")
        if difference.error_from_seeds is not None:
            st.caption(
                f"Standard error: {difference.error_from_seeds:.2f} from seeds, and "
                f"{difference.error_from_images:.2f} from resampling the test images."
            )


@st.cache_resource(max_entries=32, show_spinner="Resampling the test images")
def _compare(_table: Table, first: str, second: str, runs: object) -> Difference:
    """`runs` tells the cache when a cell has changed."""
    return context.lab().compare(_table.store.name, first, second, **which(_table))
