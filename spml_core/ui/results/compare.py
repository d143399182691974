"""Each seed's point, and the interval for a gap."""

import streamlit as st

from spml_core.studies.runs.comparison import Difference, compare
from spml_core.studies.runs.figures import seed_points
from spml_core.studies.runs.results import Table
from spml_core.ui import widgets
from spml_core.ui.results.choosing import choose_cell
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store


def show(table: Table) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = choose_cell(table)
        st.markdown("minus", width="content")
        second = choose_cell(table, "other_", "uniform")
    answer = st.container()
    widgets.chart(seed_points(table.frame), "seeds")
    with answer:
        if first == second:
            st.info("Choose two different cells.")
            return
        keys = (tuple(run.key for run in table.cell(*cell)) for cell in (first, second))
        difference = _compare(table.store, table.runs, *keys)
        st.info(difference.verdict(), icon=":material/straighten:")
        if difference.error_from_seeds is not None:
            st.caption(
                f"Standard error: {difference.error_from_seeds:.2f} from seeds, and "
                f"{difference.error_from_images:.2f} from resampling the test images."
            )


@st.cache_resource(max_entries=32, show_spinner="Resampling the test images")
def _compare(
    _store: Store, _runs: dict[str, Run], first: tuple[str, ...], second: tuple[str, ...]
) -> Difference:
    return compare(_store, [_runs[key] for key in first], [_runs[key] for key in second])
