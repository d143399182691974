"""How the measures are named, tabled, and sent to the browser."""

import msgspec
import numpy as np
import pandas as pd
import streamlit as st

from spml_core.ui import components
from spml_core.ui.widgets import table

MEASURES = {
    "map": ("mAP", "Average precision by class, from 0 to 100"),
    "auroc": ("AUROC", "How often positives outrank negatives"),
    "precision": ("Precision", "The share of its finds that are right"),
    "recall": ("Recall", "The share of positives that it finds"),
    "mean_risk": ("Mean risk", "Should equal the true rate of positives"),
    "calibration_error": ("Calibration gap", "Distance from honest risks; 0 is best"),
    "brier": ("Brier score", "Squared error of the risks; 0 is best"),
    "c": ("Labels kept", "c, the share of positives that have a label"),
    "clipped": ("Cut off", "The share of risks that division took over 1"),
}


def picture(*assets: str, measures: list[str], **data: object) -> None:
    """Sent as bytes, because Streamlit's own JSON has no place for NaN."""

    def plain(item: pd.DataFrame | np.ndarray | np.generic) -> object:
        return item.to_dict("records") if isinstance(item, pd.DataFrame) else item.tolist()

    data["measures"] = {name: MEASURES[name] for name in measures}
    names = [f"missing/{name}" for name in ("chart", *assets)]
    components.draw(*names, key=assets[-1], data=msgspec.json.encode(data, enc_hook=plain))


def measures_table(frame: pd.DataFrame, name: str, *first: str) -> None:
    """The CSV has every column, ranges included."""
    columns = {
        measure: st.column_config.NumberColumn(title, format="%.4f", help=meaning)
        for measure, (title, meaning) in MEASURES.items()
        if measure in frame
    }
    share = {"missing": st.column_config.NumberColumn("Unlabelled", format="percent")}
    table(
        frame,
        name,
        column_order=[*first, *share, *columns],
        column_config=columns | share | {column: column.capitalize() for column in first},
        placeholder="–",
    )
