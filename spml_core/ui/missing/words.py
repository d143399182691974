"""Sentences and tables about measures. Their verbs come from the numbers, as the numbers do."""

import pandas as pd
import streamlit as st

from spml_core.studies.missing.figures.curves import SHARE, TITLES
from spml_core.ui.widgets import table

MEANINGS = {
    "auroc": "The chance that a positive outscores a negative. It sees only the ranking.",
    "precision": "The share of predicted positives that are positive; undefined without any.",
    "recall": "The share of positives that are predicted positive.",
    "mean_risk": "The average predicted probability. It should equal the true rate.",
}
GLOSSARY = "\n\n".join(f"**{TITLES[name]}.** {meaning}" for name, meaning in MEANINGS.items())


def number(value: float, decimals: int = 3) -> str:
    return "undefined" if pd.isna(value) else f"{value:.{decimals}f}"


def change(before: float, after: float) -> str:
    """'falls from 0.634 to **0.163**'."""
    if pd.isna(after):
        return "is **undefined** (no row is predicted positive)"
    if pd.isna(before):
        return f"is **{number(after)}**"
    if number(before) == number(after):
        return f"stays at **{number(after)}**"
    verb = (
        "barely moves," if abs(after - before) < 0.005 else "falls" if after < before else "rises"
    )
    return f"{verb} from {number(before)} to **{number(after)}**"


def share_column() -> dict[str, object]:
    return {"missing": st.column_config.NumberColumn(SHARE, format="percent")}


def measures_table(frame: pd.DataFrame, name: str, *first: str) -> None:
    """The means are shown. The CSV has their ranges too."""
    columns = {
        measure: st.column_config.NumberColumn(TITLES[measure], format="%.4f", help=meaning)
        for measure, meaning in MEANINGS.items()
    }
    if "map" in frame:
        columns = {"map": st.column_config.NumberColumn("mAP", format="%.2f")} | columns
        frame = frame.fillna({"bias": ""})
    table(
        frame,
        name,
        column_order=[*first, "missing", *columns],
        column_config=columns | share_column() | {column: column.capitalize() for column in first},
        placeholder="undefined",
    )


def curves_table(frame: pd.DataFrame, name: str, *first: str) -> None:
    """Folded, and not even sent until it is opened: redrawing a table would slow the sliders."""
    fold = st.expander("The curves as a table", key=f"fold-{name}", on_change="rerun")
    if fold.open:
        with fold:
            measures_table(frame, name, *first)
