"""A row of bars for each class, to search, sort and click."""

from collections.abc import Sequence
from dataclasses import dataclass

import streamlit as st

from spml_core.ui import url
from spml_core.ui.images import pictures


@dataclass(frozen=True)
class Column:
    name: str
    note: str = ""
    colour: str | None = None


@dataclass(frozen=True)
class Cell:
    value: float  # from 0 to 1, or NaN
    text: str | None = None  # in place of its percentage
    title: str = ""  # on hovering
    flagged: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    count: int
    cells: Sequence[Cell]


def bars(
    first: Column,
    columns: Sequence[Column],
    rows: Sequence[Row],
    chosen: str,
    *,
    sort: int,
    down: bool = False,
) -> None:
    """Sorted by a column at first. A click puts its `class` and `column` in the URL."""

    def choose() -> None:
        if clicked := st.session_state["bars"].clicked:
            url.put("class", clicked["name"])
            if clicked["column"]:
                url.put("column", clicked["column"])

    data = {"first": first, "columns": columns, "rows": rows, "chosen": chosen}
    data |= {"sort": sort, "down": down}
    pictures.draw("bars", key="bars", data=data, on_clicked_change=choose)
