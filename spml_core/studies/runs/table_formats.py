"""The results table for a paper: CSV, Markdown and booktabs LaTeX."""

import re
from collections.abc import Callable

import pandas as pd

from spml_core.studies.runs.results import wide
from spml_core.text import escape_latex, to_csv
from spml_core.training.losses import LOSSES


def grid(summary: pd.DataFrame, *, counts: bool = True) -> pd.DataFrame:
    """Cells as text, '57.4 ± 0.3 (3)', with a first column `loss`."""
    texts = [
        _mean(cell, "{} ± {}") + (f" ({cell['seeds']})" if counts else "")
        for _, cell in summary.iterrows()
    ]
    table = wide(summary.assign(text=texts), "text").fillna("")
    return table.reset_index(names="loss", allow_duplicates=True)


def as_text(summary: pd.DataFrame, caption: str) -> str:
    return f"{caption}\n{grid(summary).to_string(index=False)}\n"


def as_csv(summary: pd.DataFrame, caption: str) -> str:
    table = summary[["row", "column", "full_fraction", "mean", "deviation", "seeds"]]
    return to_csv(table.rename(columns={"row": "loss", "column": "bias"}).assign(study=caption))


def as_markdown(summary: pd.DataFrame, caption: str) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", text)

    table = grid(summary)
    rows = [map(escape, table.columns), [":--"] + ["--:"] * (table.shape[1] - 1)]
    rows += [map(escape, row) for row in table.to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{escape(caption)}\n"


def as_latex(summary: pd.DataFrame, caption: str) -> str:
    """Each column's best mean is bold. Counts go in the caption where all cells agree."""
    best = summary.groupby("column", observed=True)["mean"].transform("max") == summary["mean"]
    same_count, several = summary["seeds"].nunique() == 1, summary["row"].nunique() > 1
    texts = []
    for (_, cell), is_best in zip(summary.iterrows(), best, strict=True):
        text = _mean(cell, r"{} \pm {}")
        text = rf"$\mathbf{{{text}}}$" if is_best and several else f"${text}$"
        texts.append(text if same_count else f"{text} ({cell['seeds']})")
    table = wide(summary.assign(text=texts), "text").fillna("--")
    seeds = f"Seeds per cell: {summary['seeds'].iloc[0] if same_count else 'in brackets'}."
    title = escape_latex(caption).replace("±", r"$\pm$")
    table = table.rename(index=lambda name: name.upper() if name in LOSSES else name)
    table = table.rename(index=escape_latex, columns=escape_latex).rename_axis(columns="Loss")
    return "% Needs \\usepackage{booktabs}\n" + table.style.to_latex(
        column_format="l" + "c" * table.shape[1],
        caption=f"{title} {seeds}",
        hrules=True,
        position_float="centering",
    )


FORMATS: dict[str, Callable[[pd.DataFrame, str], str]] = {
    "table": as_text,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}


def _mean(cell: pd.Series, with_deviation: str) -> str:
    mean = f"{cell['mean']:.1f}"
    if pd.isna(cell["deviation"]):
        return mean
    return with_deviation.format(mean, f"{cell['deviation']:.1f}")
