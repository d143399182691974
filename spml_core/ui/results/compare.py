"""Is the gap between two cells more than noise?"""

import streamlit as st

from spml_core.studies.results.figures.of_table import gaps, seed_points
from spml_core.studies.results.table import ResultTable
from spml_core.text import escape_markdown
from spml_core.ui import context, widgets
from spml_core.ui.results.choosing import choose_pair, which


def show(table: ResultTable) -> None:
    first, second = choose_pair(table, "minus")
    answer = st.container()
    widgets.chart(seed_points(table), "seeds")
    if first == second:
        answer.info("Choose two different cells.")
        return
    with answer, st.spinner("Resampling the test images"):
        cells = map(":".join, (first, second))
        difference = context.lab().compare(table.store.name, *cells, **which(table))
        answer.info(escape_markdown(difference.verdict()), icon=":material/straighten:")
        if difference.error_from_seeds is not None:
            answer.caption(
                f"Standard error: {difference.error_from_seeds:.2f} from seeds, and "
                f"{difference.error_from_images:.2f} from resampling the test images."
            )
        two_rows = first[1] == second[1] and gaps(table, first[0], second[0])
    if two_rows:
        with answer:
            widgets.chart(two_rows, "gaps")
