"""A table's cells as tiles."""

from dataclasses import replace
from typing import Any

import pandas as pd

from spml_core.studies.results.glossary import (
    bias_meanings,
    method_meaning,
)
from spml_core.studies.results.table import Measure, ResultTable
from spml_core.text import counted
from spml_core.ui.tiles import Head, Tile, column_head, row_head
from spml_core.workspace.specs import Method


def heads(cells: pd.DataFrame, table: ResultTable | None = None) -> tuple[list[Head], list[Head]]:
    """The rows and the columns, each with what it means. Published cells have no `table`."""
    methods = table.methods() if table else {loss: Method(loss=loss) for loss in cells["loss"]}
    rows = {row: row_head(row, method, method_meaning(method)) for row, method in methods.items()}
    own = table.own_rows() if table else []
    for row in own:
        newest, *earlier = [other for other in own if methods[other].name == methods[row].name]
        if earlier:
            rows[row] = replace(rows[row], brief="newest" if row == newest else "earlier")
    biases = dict(cells.sort_values("column")[["column", "bias"]].to_numpy())
    columns = [column_head(c, bias, bias_meanings().get(bias, "")) for c, bias in biases.items()]
    return list(rows.values()), columns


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
