"""How to read a heatmap, with a key to its names."""

from collections.abc import Iterable

import streamlit as st

from spml_core.report.glossary import glossary
from spml_core.workspace.runs import Run


def explain(runs: Iterable[Run] = ()) -> None:
    st.caption(
        "**mAP** (0 to 100) is how well classes are found. A **bias** picks an image's one label; "
        "a **loss** deals with the unknown rest. Orange is worse than *uniform*, a random pick."
    )
    with st.expander("What do *an*, *role*, *semantic* and the others mean?", type="compact"):
        for column, (kind, meanings) in zip(st.columns(2), glossary(runs).items(), strict=True):
            lines = [f"- **{name}**: {meaning}" for name, meaning in meanings.items()]
            column.markdown("\n".join([f"**{kind}**", *lines]))
