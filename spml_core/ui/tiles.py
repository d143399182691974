"""Methods by biases as tiles to click on Train and Results, drawn by assets/grid.js."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

import streamlit as st

from spml_core.pipeline.runs.records import Place, row_hue
from spml_core.studies.results.figures import BETTER, WORSE
from spml_core.studies.results.glossary import BIASES_IN_BRIEF, method_in_brief
from spml_core.style import colour
from spml_core.ui import components
from spml_core.workspace.specs import Method

Act = Literal["", "train", "cancel", "open", "pick", "drop"]


@dataclass(frozen=True)
class Head:
    name: str
    colour: str
    about: str = ""  # shown under the grid while the pointer is on it
    brief: str = ""  # under its name
    refusal: str = ""  # in place of a row's tiles


@dataclass(frozen=True)
class Side:
    """A tile's second button."""

    act: Act
    label: str
    about: str = ""


@dataclass(frozen=True)
class Tile:
    row: str
    column: str
    figure: str = ""
    detail: str = ""
    about: str = ""
    spread: str = ""  # beside the figure
    act: Act = ""
    side: Side | None = None
    tint: float = 0  # from -1, much worse than uniform, to 1
    progress: float | None = None
    trainable: bool = False  # a click on its row or column trains it
    picked: bool = False
    colour: str = ""  # when picked


def row_head(name: str, method: Method, about: str) -> Head:
    return Head(name, colour(row_hue(method)), about, method_in_brief(method))


def column_head(name: str, bias: str, about: str) -> Head:
    return Head(name, colour(bias), about, BIASES_IN_BRIEF.get(bias, ""))


def draw(
    key: str,
    look: Literal["trainer", "table", "picker"],
    rows: Sequence[Head],
    columns: Sequence[Head],
    tiles: Sequence[Tile],
    *,
    corner: str = "",
    hint: str = "",
) -> None:
    parts: dict[str, Sequence[Head | Tile]] = {"rows": rows, "columns": columns, "tiles": tiles}
    data = {name: [asdict(each) for each in items] for name, items in parts.items()}
    words = {"look": look, "corner": corner, "hint": hint, "worse": WORSE, "better": BETTER}
    handled = {"handled": st.session_state.get(f"{key}-handled", 0)}
    components.draw("grid", key=key, data=data | words | handled, on_clicks_change=lambda: None)


def clicks(key: str, again: bool = False) -> list[tuple[Act, list[Place]]]:
    """Those that are new. Ask before `draw`, which tells the browser that they have arrived.

    With `again`, a new click brings along those whose answer the browser had not yet read. It also
    brings the address from before them, so whatever they put there must be put there again.
    """
    handled = st.session_state.get(f"{key}-handled", 0)
    sent = st.session_state.get(key, {}).get("clicks") or []
    if not (new := [click for click in sent if click["id"] > handled]):
        return []
    st.session_state[f"{key}-handled"] = new[-1]["id"]
    return [
        (c["act"], [(row, column) for row, column in c["cells"]]) for c in (sent if again else new)
    ]
