"""The paper's three observations, and what other models change, computed from a table of cells."""

from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from spml_core.pipeline.runs.records import BASELINE
from spml_core.studies.results.table import wide
from spml_core.text import counted
from spml_core.training.models import MODELS

UNDOING = "Does another model undo it?"


@dataclass(frozen=True)
class Observations:
    by_bias: pd.Series  # change in mAP against uniform, averaged over losses
    by_loss: pd.Series  # the same, averaged over biases
    sentences: dict[str, str]  # by the question that each answers
    left_out: dict[str, list[str]]  # the rows and biases that are in no average, by the reason

    @property
    def omissions(self) -> str:
        reasons = (f"{', '.join(names)} ({why})" for why, names in self.left_out.items())
        return f"Not in the averages: {'; '.join(reasons)}." if self.left_out else ""


def observe(cells: pd.DataFrame) -> Observations | None:
    """None until some loss has a result under uniform and under another bias.

    A model that sees regions pays less for a bias, so it is never averaged with another.
    """
    cells = cells[cells["biased"]]
    kinds = [
        name if name in MODELS and MODELS[name].reads_regions else "" for name in cells["model"]
    ]
    for kind in sorted(set(kinds) - set(_untrained(cells)["model"])):
        alike = cells[[each == kind for each in kinds]]
        means = _complete_part(wide(alike, "mean"))
        if not means.empty:
            break
    else:
        return None
    change = means.drop(columns=BASELINE).sub(means[BASELINE], axis=0)
    by_bias, by_loss = change.mean(), change.mean(axis=1)
    rows = f"averaged over {', '.join(means.index)}" if len(means) > 1 else f"for {means.index[0]}"
    sentences = {"What does each bias cost?": f"Against uniform, {rows}: {_changes(by_bias)}."}
    if len(means) > 1:
        biases = f"{'Averaged over' if len(by_bias) > 1 else 'Under'} {', '.join(by_bias.index)}"
        sentences["Which loss suffers most?"] = f"{biases}: {_changes(by_loss)}."
        sentences["Does the ranking of losses hold?"] = _ranking(means)
    if undoing := _undoing(alike, cells.drop(alike.index)):
        sentences[UNDOING] = undoing
    gaps = [row for row in alike["row"].unique() if row not in means.index]
    gaps += [column for column in cells["column"].unique() if column not in means]
    left_out = {"cells are missing": gaps}
    left_out["another model"] = list(cells.drop(alike.index)["row"].unique())
    return Observations(by_bias, by_loss, sentences, {w: n for w, n in left_out.items() if n})


def _untrained(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["model"].isin([name for name in MODELS if not MODELS[name].learns])]


def _complete_part(means: pd.DataFrame) -> pd.DataFrame:
    """The most cells without a gap, since averages over different cells cannot be compared."""
    if BASELINE not in means:
        return pd.DataFrame()
    means = means.dropna(subset=BASELINE).dropna(thresh=2).dropna(axis=1, how="all")
    options = [means.loc[:, row.notna()].dropna() for _, row in means.iterrows()]
    options.append(means.dropna(axis=1))
    return max(options, key=lambda part: len(part) * (part.shape[1] - 1))


def _changes(changes: pd.Series) -> str:
    each = (f"{name} {value:+z.1f}" for name, value in changes.sort_values().items())
    return ", ".join(each) + " mAP"


def _ranking(means: pd.DataFrame) -> str:
    order = list(means[BASELINE].sort_values(ascending=False).index)
    pairs = list(combinations(order, 2))
    holds, changes = [], []
    for bias, column in means.drop(columns=BASELINE).items():
        swaps = {(a, b): column[b] - column[a] for a, b in pairs if column[b] > column[a]}
        if not swaps:
            holds.append(str(bias))
            continue
        (a, b), gap = max(swaps.items(), key=lambda swap: swap[1])
        more = f", and {counted(len(swaps) - 1, 'closer pair')} swapped too" * (len(swaps) > 1)
        changes.append(f" Under {bias}, {b} passes {a} by {gap:.2f} mAP{more}.")
    kept = f" It holds under {', '.join(holds)}." if holds else ""
    return f"Under uniform it is {' > '.join(order)}.{kept}{''.join(changes)}"


def _undoing(first: pd.DataFrame, others: pd.DataFrame) -> str:
    """Each model's score with the same loss, under the bias that costs the first one most."""
    untrained = _untrained(others)
    others, sentences = others.drop(untrained.index), []
    for loss, rivals in others.groupby("loss", sort=False):
        own = first[(first["loss"] == loss) & first["column"].isin(rivals["column"])]
        if own["change"].isna().all():
            continue
        worst = own.nsmallest(1, "change")
        column = worst["column"].iloc[0]
        scores = [
            f"{cell['row']} {cell['mean']:.1f}"
            + (f" ({cell['change']:+z.1f})" if pd.notna(cell["change"]) else "")
            for _, cell in pd.concat([worst, rivals[rivals["column"] == column]]).iterrows()
        ]
        sentences.append(f"mAP under {column} (and against uniform): {', '.join(scores)}.")
    alone = untrained.groupby("row", observed=True)["mean"].mean()
    floor = [f"With no training, {row} scores {mean:.1f}." for row, mean in alone.items()]
    return " ".join(sentences + floor) if sentences else ""
