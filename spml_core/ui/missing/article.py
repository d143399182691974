"""The article's table, computed afresh and checked against the published one."""

import pandas as pd
import streamlit as st

from spml_core.studies.missing.figures.curves import TITLES
from spml_core.studies.missing.tables import check_article, simulate
from spml_core.ui import url
from spml_core.ui.missing.controls import reset
from spml_core.ui.missing.words import measures_table, share_column
from spml_core.ui.widgets import table


def show() -> None:
    ours, checked = simulate(), check_article()
    agreed = f"{checked.agrees.sum()} of the {len(checked)} figures"
    (st.success if checked.agrees.all() else st.warning)(
        f"Computed now, on the synthetic data of the article *Full Annotation*: {agreed} agree "
        "with the published ones to four decimals. `spml simulate` prints the same table."
    )
    left, right = st.columns([3, 2], gap="medium")
    with left:
        measures_table(ours, "article-table")
        st.markdown(f"The true rate of positives in the test set is **{ours.true_rate[0]:.4f}**.")
        st.button("Explore it with the sliders", on_click=_explore, icon=":material/tune:")
        st.caption(
            "Here one random generator runs through the shares in order. The sliders hide other "
            "positives at the same share, so their figures differ a little."
        )
    right.markdown(_claims(ours))
    with st.expander("Figure by figure, beside the published ones"):
        names = TITLES | {"true_rate": "True rate"}
        figures = {
            name: st.column_config.NumberColumn(name.title(), format="%.4f")
            for name in ("published", "computed")
        }
        table(
            checked.assign(measure=checked.measure.map(names)),
            "article-check",
            column_config=share_column() | figures | {"measure": "Measure", "agrees": "Agrees"},
            placeholder="",
        )


def _claims(ours: pd.DataFrame) -> str:
    first, last, peak = ours.iloc[0], ours.iloc[-1], ours.iloc[int(ours.precision.argmax())]
    return (
        f"- **Recall collapses**, from {first.recall:.4f} to {last.recall:.4f}.\n"
        f"- **Precision hides the damage.** It climbs from {first.precision:.4f} to "
        f"{peak.precision:.4f} at {peak.missing:.0%}, and its {last.precision:.4f} at "
        f"{last.missing:.0%} rests on {last.predicted_positives:.0f} predicted positives.\n"
        f"- **The ranking survives here.** AUROC stays between {ours.auroc.min():.4f} and "
        f"{ours.auroc.max():.4f}. Another learner or mechanism need not keep it.\n"
        f"- **The target has changed.** Mean risk ends at {last.mean_risk:.4f}, close to the "
        f"recorded rate ({last.recorded_rate:.4f}) and far from the true one."
    )


def _explore() -> None:
    reset()
    url.put("section", "Training")
