"""A table's cells as tiles."""

from dataclasses import replace
from typing import Any

import pandas as pd

from spml_core.report.glossary import bias_meanings, method_meaning
from spml_core.studies.runs.measures import Measure
from spml_core.studies.runs.naming import row_hue
from spml_core.studies.style import colour
from spml_core.text import counted
from spml_core.ui.tiles import Head, Tile
from spml_core.workspace.specs import Method


def heads(cells: pd.DataFrame) -> tuple[list[Head], list[Head]]:
    """The rows and the columns, each with what it means."""

    def head(name: str, hue: str, meaning: str) -> Head:
        return Head(name, colour(hue), f"{name}: {meaning}" * bool(meaning))

    rows = cells.drop_duplicates("row").sort_values("row")[["row", "model", "loss"]].to_numpy()
    methods = {row: Method(loss=loss, model=model) for row, model, loss in rows}
    columns = cells.drop_duplicates("column").sort_values("column")[["column", "bias"]].to_numpy()
    return (
        [head(row, row_hue(method), method_meaning(method)) for row, method in methods.items()],
        [head(column, bias, bias_meanings().get(bias, "")) for column, bias in columns],
    )


def figures(cells: pd.DataFrame, measure: Measure, **settings: Any) -> list[Tile]:
    return [replace(_tile(cell, measure), **settings) for _, cell in cells.iterrows()]


def _tile(cell: pd.Series, measure: Measure) -> Tile:
    mean, changed = measure.text(cell["mean"]), pd.notna(cell["change"])
    spread = f"±{measure.text(cell['deviation'])}" * pd.notna(cell["deviation"])
    change = measure.text(cell["change"], "+") * changed
    about = f"{cell['row']} on {cell['column']}: {measure.title} {mean} {spread}".strip()
    about += f" over {counted(cell['seeds'], 'seed')}" if cell.get("seeds") else ""
    about += f", {change} against uniform." if changed else "."
    return Tile(
        cell["row"],
        cell["column"],
        figure=mean if pd.notna(cell["mean"]) else "–",
        spread=spread,
        detail=change,
        about=about if pd.notna(cell["mean"]) else f"{about} Nothing was predicted, or scorable.",
        tint=cell["change"] / measure.reach if changed else 0,
    )
