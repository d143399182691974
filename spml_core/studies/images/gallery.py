"""Which images to browse, and in what order."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.bias.rules import PAPER_BIASES
from spml_core.errors import look_up
from spml_core.studies.labels import biases
from spml_core.studies.labels.biases import Bias, BiasOptions
from spml_core.studies.labels.evidence import pairs_of
from spml_core.workspace.store import Store

ORDERS = {
    "disagree": "Biases disagree most",
    "agree": "Biases agree most",
    "classes": "Most classes",
    "file": "As in the file",
}
MANY = 5  # a filter for this many classes means this many or more


@dataclass(frozen=True)
class Selection:
    class_name: str | None = None
    split: str | None = None
    class_count: int | None = None
    order: str = "disagree"


def select(store: Store, selection: Selection, options: BiasOptions) -> Ints:
    """The rows that pass the filters, in order."""
    dataset, counts = store.dataset, pairs_of(store).class_counts
    passes = np.ones(len(dataset), dtype=bool)
    if selection.class_name is not None:
        labels = {name: label for label, name in enumerate(dataset.classes)}
        passes &= dataset.labels.present[:, look_up("class", selection.class_name, labels)]
    if selection.split is not None:
        passes &= dataset.split_names == selection.split
    if selection.class_count is not None:
        passes &= np.minimum(counts, MANY) == selection.class_count
    compared = [name for name in biases.showable(store, options) if name in PAPER_BIASES]
    resolved = tuple(biases.resolve(store, name, options) for name in compared)
    rows = _ordered(store, selection.order, resolved)
    return rows[passes[rows]]


def telling(store: Store, rows: Ints) -> int:
    """The first of `rows` with enough classes to show a bias, and few enough to take in."""
    counts = pairs_of(store).class_counts[rows]
    return int(rows[np.argmax((counts >= 3) & (counts <= 4))])


def disagreement(store: Store, compared: tuple[Bias, ...]) -> Floats:
    """(N,) from 0 to 1: the total variation distance between two biases, averaged over pairs."""
    pairs = pairs_of(store)
    gaps = [abs(a.probabilities - b.probabilities) for a, b in combinations(compared, 2)]
    return pairs.sum_by_image(sum(gaps, np.zeros(len(pairs)))) / (2 * max(len(gaps), 1))


@lru_cache(maxsize=8)
def _ordered(store: Store, order: str, compared: tuple[Bias, ...]) -> Ints:
    look_up("order", order, ORDERS)
    counts = pairs_of(store).class_counts
    if order == "file":
        return np.arange(len(counts))
    if order == "classes":
        return np.argsort(-counts, kind="stable")
    gaps = disagreement(store, compared)
    # With one class or none there is nothing to agree or disagree on, so those images come last.
    return np.lexsort((gaps if order == "agree" else -gaps, counts < 2))
