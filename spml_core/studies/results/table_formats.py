"""The results table for a paper: CSV, Markdown and booktabs LaTeX."""

import re
from collections.abc import Callable

import pandas as pd

from spml_core.studies.results.observations import observe
from spml_core.studies.results.table import ResultTable, wide
from spml_core.text import escape_latex, to_plain_csv
from spml_core.training.losses import LOSSES


def cell_texts(table: ResultTable) -> pd.DataFrame:
    """Cells as text, '57.4 ± 0.3 (3)', with a first column `loss`."""
    texts = [f"{_mean(table, cell, '±')} ({cell['seeds']})" for _, cell in table.cells.iterrows()]
    shown = wide(table.cells.assign(text=texts), "text").fillna("")
    return shown.reset_index(names="loss", allow_duplicates=True)


def as_text(table: ResultTable) -> str:
    """With what the table says."""
    lines = [table.caption, cell_texts(table).to_string(index=False)]
    if found := observe(table.showing("map").cells):
        lines += [*map(" ".join, found.sentences.items()), found.omissions]
    lines += [table.model_note, table.edge_warning() or ""]
    return "".join(f"{line}\n" for line in lines if line)


def as_csv(table: ResultTable) -> str:
    shown = table.cells[["row", "column", "full_fraction", "mean", "deviation", "seeds"]]
    shown = shown.rename(columns={"row": "loss", "column": "bias"})
    return to_plain_csv(shown.assign(study=table.caption, model=table.cells["model"]))


def as_markdown(table: ResultTable) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.splitlines()))

    shown = cell_texts(table)
    rows = [map(escape, shown.columns), [":--"] + ["--:"] * (shown.shape[1] - 1)]
    rows += [map(escape, row) for row in shown.to_numpy()]
    caption = escape(f"{table.caption} {table.model_note}".strip())
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{caption}\n"


def as_latex(table: ResultTable) -> str:
    """Each column's best mean is bold. Counts go in the caption where all cells agree."""
    cells = table.cells
    best = cells.groupby("column", observed=True)["mean"].transform("max") == cells["mean"]
    same_count, several = cells["seeds"].nunique() == 1, cells["row"].nunique() > 1
    texts = []
    for (_, cell), is_best in zip(cells.iterrows(), best, strict=True):
        text = _mean(table, cell, r"\pm")
        if pd.notna(cell["mean"]):
            text = rf"$\mathbf{{{text}}}$" if is_best and several else f"${text}$"
        texts.append(text if same_count else f"{text} ({cell['seeds']})")
    shown = wide(cells.assign(text=texts), "text").fillna("--")
    seeds = f"Seeds per cell: {cells['seeds'].iloc[0] if same_count else 'in brackets'}."
    title = escape_latex(table.caption).replace("±", r"$\pm$")
    shown.index = pd.Index([escape_latex(_in_capitals(table, row)) for row in shown.index])
    corner = "Loss" if cells["model"].nunique() == 1 else "Method"
    shown = shown.rename(columns=escape_latex).rename_axis(columns=corner)
    return comments(r"Needs \usepackage{booktabs}", table.model_note) + shown.style.to_latex(
        column_format="l" + "c" * shown.shape[1],
        caption=f"{title} {seeds}",
        hrules=True,
        position_float="centering",
    )


def comments(*texts: str) -> str:
    """As LaTeX skips them."""
    return "".join(f"% {line}\n" for text in texts for line in text.splitlines())


FORMATS: dict[str, Callable[[ResultTable], str]] = {
    "table": as_text,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}


def _in_capitals(table: ResultTable, row: str) -> str:
    """A built-in loss as papers write it, unless the user named the row."""
    if row in table.renamed.values():
        return row
    return " ".join(word.upper() if word in LOSSES else word for word in row.split(" "))


def _mean(table: ResultTable, cell: pd.Series, plus_minus: str) -> str:
    mean = table.measure.text(cell["mean"])
    if pd.isna(cell["deviation"]):
        return mean
    return f"{mean} {plus_minus} {table.measure.text(cell['deviation'])}"
