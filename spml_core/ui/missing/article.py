"""The article's table, computed afresh and checked against the published one."""

import pandas as pd
import streamlit as st

from spml_core.ui import context
from spml_core.ui.missing.showing import MEASURES, measures_table
from spml_core.ui.widgets import table


def show() -> None:
    ours, checked = context.lab().simulate(), context.lab().check_article()
    agreed = f"{checked.agrees.sum()} of the {len(checked)} figures"
    (st.success if checked.agrees.all() else st.warning)(
        f"Computed now, on its synthetic data, {agreed} agree with the published ones to four "
        "decimals. The slider gives the same figures, and so does `spml simulate`."
    )
    left, right = st.columns([3, 2], gap="medium")
    with left:
        measures_table(ours, "article-table")
        st.markdown(f"The true rate of positives in the test set is **{ours.true_rate[0]:.4f}**.")
    right.markdown(_claims(ours))
    with st.expander("Figure by figure, beside the published ones"):
        names = {name: title for name, (title, _) in MEASURES.items()} | {"true_rate": "True rate"}
        shown = checked.assign(measure=checked.measure.map(names)).rename(columns=str.title)
        table(shown, "article-check", placeholder="")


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
        f"rate of labelled positives ({last.recorded_rate:.4f}) and far from the true one."
    )
