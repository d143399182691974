"""Which classes a bias starves: several biases side by side, expected and drawn."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spml_core.studies.labels import labels
from spml_core.studies.labels.biases import BiasOptions
from spml_core.workspace.store import Store

FEW = 10  # labels, under which a class counts as starved


def compare(
    store: Store, biases: Sequence[str], seeds: Sequence[int], options: BiasOptions
) -> pd.DataFrame:
    """`labels.survival` for each bias, with what the stored label sets of these seeds drew.

    The added columns are bias, label_sets, drawn_labels and drawn_share (means over the label
    sets) and fewest_drawn. They are NaN until a label set is drawn.
    """
    tables = []
    for bias in biases:
        table = labels.survival(store, bias, options)
        kept = [
            labels.kept_labels(store, found)
            for found in labels.stored_sets(store, bias, options)
            if found.imported or found.seed in seeds
        ]
        table.insert(0, "bias", bias)
        table["label_sets"] = len(kept)
        table["drawn_labels"] = np.mean(kept, axis=0) if kept else np.nan
        table["drawn_share"] = table["drawn_labels"] / table["positives"].replace(0, np.nan)
        table["fewest_drawn"] = np.min(kept, axis=0) if kept else np.nan
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def fewest_first(table: pd.DataFrame) -> pd.DataFrame:
    """`compare`'s rows by a column `labels`: the fewest that a seed drew, or else the expected."""
    counts = table["fewest_drawn"].fillna(table["expected_labels"])
    return table.assign(labels=counts).sort_values(["labels", "expected_labels"])


def hardest_hit(table: pd.DataFrame, most: int) -> list[str]:
    """The classes that keep the smallest share under any of the biases, the worst first."""
    least = table.groupby("class", sort=False)["expected_share"].min().dropna()
    return [str(name) for name in least.sort_values(kind="stable").index[:most]]
