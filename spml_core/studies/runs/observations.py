"""The paper's three observations, computed from a table of cells."""

from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from spml_core.studies.runs.results import wide
from spml_core.text import counted, listed

BASELINE = "uniform"


@dataclass(frozen=True)
class Observations:
    by_bias: pd.Series  # change in mAP against uniform, averaged over losses
    by_loss: pd.Series  # the same, averaged over biases
    sentences: dict[str, str]  # by the question that each answers


def observe(cells: pd.DataFrame) -> Observations | None:
    """None until some loss has a result under uniform and under another bias."""
    means = wide(cells[cells["biased"]], "mean")
    if BASELINE not in means:
        return None
    means = _complete_part(means.dropna(subset=BASELINE).dropna(thresh=2))
    if means.shape[1] < 2 or means.empty:
        return None
    change = means.drop(columns=BASELINE).sub(means[BASELINE], axis=0)
    by_bias, by_loss = change.mean(), change.mean(axis=1)
    sentences = {
        "What does each bias cost?": (
            f"Against uniform, averaged over {listed(list(means.index))}: {_changes(by_bias)}."
        )
    }
    if len(means) > 1:
        sentences["Which loss suffers most?"] = (
            f"Averaged over {listed(list(change.columns))}: {_changes(by_loss)}."
        )
        sentences["Does the ranking of losses hold?"] = _ranking(means)
    return Observations(by_bias, by_loss, sentences)


def _complete_part(means: pd.DataFrame) -> pd.DataFrame:
    """The most cells without a gap, since averages over different cells cannot be compared."""
    means = means.dropna(axis=1, how="all")
    options = [means.loc[:, row.notna()].dropna() for _, row in means.iterrows()]
    options.append(means.dropna(axis=1))
    return max(options, key=lambda part: len(part) * (part.shape[1] - 1))


def _changes(changes: pd.Series) -> str:
    each = (f"{name} {value:+.1f}" for name, value in changes.sort_values().items())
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
    kept = f" It holds under {listed(holds)}." if holds else ""
    return f"Under uniform it is {' > '.join(order)}.{kept}{''.join(changes)}"
