"""Which images to browse, and in what order."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, compress

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.bias.rules import PAPER_BIASES
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError, look_up
from spml_core.pipeline.labels import biases
from spml_core.pipeline.labels.biases import Bias, BiasOptions
from spml_core.pipeline.labels.evidence import pairs_of
from spml_core.pipeline.thumbnails import Shot
from spml_core.studies.images.picture import Picture, describe
from spml_core.style import percent
from spml_core.text import listed
from spml_core.workspace.store import Store

ORDERS = {
    "disagree": "Biases disagree most",
    "agree": "Biases agree most",
    "classes": "Most classes",
    "file": "As in the file",
}
SPLITS = {"train": "Training", "val": "Validation", "test": "Test", "none": "No split"}
# What each built-in bias goes by, among a picture's cues.
CUES = {
    "size": ("area_share",),
    "location": ("distance",),
    "semantic": ("frequency",),
    "size-mask": ("mask_area",),
    "location-per-box": ("boxes", "closeness"),
    "fitted": ("area_share", "frequency"),
    "caption": ("first_mentions",),
    "custom": ("area_share", "distance"),
}
MANY = 5  # a filter for this many classes means this many or more


@dataclass(frozen=True)
class Selection:
    class_name: str | None = None
    split: str | None = None
    class_count: int | None = None
    order: str = "disagree"


@dataclass(frozen=True, eq=False)
class Gallery:
    store: Store
    rows: Ints  # those that pass the filters, in order
    biases: tuple[Bias, ...]  # all whose probabilities can be shown

    def picture(self, row: int) -> Picture:
        return describe(self.store, row, self.biases)

    def place(self, row: int | None) -> int:
        """Among the rows, or -1."""
        found = np.flatnonzero(self.rows == row)
        return int(found[0]) if len(found) else -1

    def bias(self, name: str | None) -> Bias | None:
        return next((bias for bias in self.biases if bias.name == name), None)

    def thumbnail(self, shot: Shot, row: int, bias: str | None) -> Shot:
        """Its boxes by their chances, over the likeliest class. Without any, over its classes."""
        dataset, rule = self.store.dataset, self.bias(bias)
        names = list(compress(dataset.classes, dataset.labels.present[row]))
        if rule is None or not len(shares := rule.probabilities[pairs_of(self.store).of(row)]):
            return replace(shot, note=listed(names, 2))
        first = list(compress(names, shares > shares.max() - 1e-9))
        title = first[0] if len(first) == 1 else f"any of {len(first)}"
        chances = dict(zip(names, shares.tolist(), strict=True))
        return replace(shot, chances=chances, title=title, note=percent(shares.max()))

    def spread(self, class_name: str, bias: str, most: int) -> dict[int, float | None]:
        """A few rows with the class's chance in each, evenly from its lowest to its highest."""
        pairs, rule = pairs_of(self.store), self.bias(bias)
        label = np.full(len(self.rows), pairs.classes.index(class_name))
        entries = pairs.find(self.rows, label)
        if rule is None or not len(entries := entries[entries >= 0]):  # imported labels have none
            return dict.fromkeys(self.rows[:most].tolist())
        entries = entries[np.argsort(rule.probabilities[entries], kind="stable")]
        entries = entries[((np.arange(most) + 0.5) * len(entries) / most).astype(int)]
        return {int(pairs.image[at]): float(rule.probabilities[at]) for at in entries}

    def telling(self) -> int:
        """The first row with enough classes to show a bias, and few enough to take in."""
        counts = pairs_of(self.store).class_counts[self.rows]
        return int(self.rows[np.argmax((counts >= 3) & (counts <= 4))])


def select(store: Store, selection: Selection, options: BiasOptions) -> Gallery:
    dataset, counts = store.dataset, pairs_of(store).class_counts
    passes = np.ones(len(dataset), dtype=bool)
    if selection.class_name is not None:
        labels = {name: label for label, name in enumerate(dataset.classes)}
        passes &= dataset.labels.present[:, look_up("class", selection.class_name, labels)]
    if selection.split is not None:
        look_up("split", selection.split, SPLITS)
        passes &= dataset.split_names == selection.split
    if selection.class_count is not None:
        passes &= dataset.labels.fully_labelled & (counts.clip(max=MANY) == selection.class_count)
    shown = biases.showable(store, options)
    rows = _ordered(store, selection.order, tuple(b for b in shown if b.name in PAPER_BIASES))
    return Gallery(store, rows[passes[rows]], shown)


def address(dataset: Dataset, row: int) -> dict[str, str]:
    """What names an image in a link: its id, its file name if ids are shared, or else its row."""
    for name in (dataset.image_ids[row], dataset.file_names[row]):
        with suppress(UserError):
            if dataset.find(name) == row:
                return {"id": name}
    return {"image": str(row)}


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
        return np.argsort(-store.dataset.labels.present.sum(axis=1), kind="stable")
    gaps = disagreement(store, compared)
    # With one class or none there is nothing to agree or disagree on, so those images come last.
    return np.lexsort((gaps if order == "agree" else -gaps, counts < 2))
