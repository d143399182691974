"""Label sets: drawing them, importing them, and what they leave of each class."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats, Ints, digest
from spml_core.bias.drawing import draw
from spml_core.bias.rules import RESERVED
from spml_core.datasets.side_files.single_positives import read_single_positives
from spml_core.errors import UserError, look_up
from spml_core.studies.labels import biases
from spml_core.studies.labels.biases import BiasOptions
from spml_core.studies.labels.evidence import pairs_of
from spml_core.text import counted
from spml_core.workspace.label_sets import LabelSet, imported_sets, named_classes
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import check_name

LARGEST_SEED = 2**32 - 1


def label_set(store: Store, bias: str, seed: int, options: BiasOptions) -> LabelSet:
    """The stored label set, drawn now if there is none. An imported one serves every seed."""
    record = planned_set(store, bias, seed, options)
    if stored := store.get(LabelSet, record.key):
        return stored
    probabilities = biases.resolve(store, bias, options).probabilities
    named = draw(pairs_of(store), probabilities, store.dataset.splits.rows, seed)
    return store.put(record, {"named": named})


def planned_set(store: Store, bias: str, seed: int, options: BiasOptions) -> LabelSet:
    """The record that `label_set` gives, without drawing or storing anything."""
    _check_seed(seed)
    if own := _imported(store, bias, options):
        return own
    if reason := biases.why_not_simulated(store):
        raise biases.unavailable(bias, reason)
    model = biases.resolve(store, bias, options)
    return LabelSet(
        key=digest(store.key, model.variant, int(seed)),
        bias=bias,
        seed=int(seed),
        variant=model.variant,
        note=model.note,
        frequencies=model.frequencies,
        fallbacks=model.fallbacks,
    )


def label_sets(
    store: Store, names: Sequence[str], seeds: Sequence[int], options: BiasOptions
) -> list[LabelSet]:
    """Every bias with every seed. Nothing is drawn unless all the biases are available."""
    for name in names:
        stored_sets(store, name, options)
    for seed in seeds:
        _check_seed(seed)
    return list(dict.fromkeys(label_set(store, b, seed, options) for b in names for seed in seeds))


def count_missing(
    store: Store, names: Sequence[str], seeds: Sequence[int], options: BiasOptions
) -> int:
    """How many label sets `label_sets` would have to draw."""
    simulated = [name for name in names if not _imported(store, name, options)]
    drawn = [{found.seed for found in stored_sets(store, name, options)} for name in simulated]
    return sum(len(set(seeds) - done) for done in drawn)


def remarks(label_set: LabelSet) -> str:
    """What the label set was drawn from, and how many images fell back to another model."""
    other = "fitted" if label_set.bias == "caption" else "uniform"
    count = label_set.fallbacks
    fallbacks = f"{counted(count, 'training image')} fell back to {other}" if count else ""
    return "; ".join(filter(None, [label_set.note, fallbacks]))


def stored_sets(store: Store, bias: str, options: BiasOptions) -> list[LabelSet]:
    """The label sets that were drawn from this bias as it is now, by seed."""
    if own := _imported(store, bias, options):
        return [own]
    variant = biases.resolve(store, bias, options).variant
    drawn = [found for found in store.all(LabelSet) if found.variant == variant]
    return sorted(drawn, key=lambda found: found.seed)


def import_label_set(store: Store, name: str, path: Path) -> tuple[LabelSet, list[str]]:
    """Store a user's CSV of one class for each image. It is then a bias called `name`."""
    check_name(name)
    if name in RESERVED:
        raise UserError(f"{name!r} is a built-in bias. Choose another name for your labels.")
    named, lines = read_single_positives(path, store.dataset)
    named, report = named.astype(np.int32), list(lines)
    train = store.dataset.splits.train
    note = f"imported from {Path(path).name}"
    if unnamed := int((named[train] < 0).sum()):
        report.append(f"{unnamed:,} of {counted(len(train), 'training image')} got no label.")
        note += f", with labels for {len(train) - unnamed:,} of {len(train):,} training images"
    variant = digest(name, named)
    record = LabelSet(
        key=digest(store.key, variant),
        bias=name,
        seed=0,
        variant=variant,
        note=note,
        imported=True,
    )
    # The note is in each run's key, so the same labels from another file keep their first one.
    return store.put(store.get(LabelSet, record.key) or record, {"named": named}), report


def survival(store: Store, bias: str, options: BiasOptions) -> pd.DataFrame:
    """What a bias is expected to leave of each class, before anything is drawn.

    Columns: class, positives, expected_labels, expected_share, and median_area (of the class's
    boxes together, as a share of the image). It counts the images of `counted_images`.
    """
    pairs, positives = pairs_of(store), _positives(store)
    if own := _imported(store, bias, options):
        expected = kept_labels(store, own).astype(float)
        if beyond_pilot(store, own):  # positives are estimated, at the pilot's rate
            scale = len(store.dataset.splits.train) / counted_images(store).sum()
            positives = np.maximum(positives * scale, expected).round().astype(np.int64)
    else:
        probabilities = biases.resolve(store, bias, options).probabilities
        expected = pairs.sum_by_class(probabilities * counted_images(store)[pairs.image])
    return pd.DataFrame(
        {
            "class": pairs.classes,
            "positives": positives,
            "expected_labels": expected,
            "expected_share": expected / np.where(positives > 0, positives, np.nan),
            "median_area": _median_areas(store),
        }
    )


def kept_labels(store: Store, label_set: LabelSet) -> Ints:
    """(L,) how many of each class's positives the label set names."""
    unchecked = beyond_pilot(store, label_set)
    rows = store.dataset.splits.train if unchecked else np.flatnonzero(counted_images(store))
    named = named_classes(store, label_set)[rows]
    right = (named >= 0) & (unchecked | store.dataset.labels.present[rows, named])
    return np.bincount(named[right], minlength=len(store.dataset.classes))


def beyond_pilot(store: Store, label_set: LabelSet) -> bool:
    """Whether it names training images whose full labels are unknown. Those are then counted."""
    if not biases.why_not_simulated(store):
        return False
    return bool((named_classes(store, label_set)[store.dataset.splits.train] >= 0).any())


@lru_cache(maxsize=4)
def counted_images(store: Store) -> Bools:
    """(N,) the training images, or the pilot's where their full labels are unknown."""
    dataset = store.dataset
    if biases.why_not_simulated(store) or not len(dataset.splits.train):
        return dataset.labels.fully_labelled
    return np.asarray(dataset.split_names == "train")


def _check_seed(seed: int) -> None:
    if not 0 <= seed <= LARGEST_SEED:
        raise UserError(f"A seed is a whole number from 0 to {LARGEST_SEED}, not {seed}.")


def _imported(store: Store, bias: str, options: BiasOptions) -> LabelSet | None:
    own, models = imported_sets(store), biases.models(options)
    look_up("bias", bias, dict.fromkeys([*models, *own]))
    if bias in own and bias in models:
        raise UserError(f"{bias!r} names an imported label set and a plugin's bias. Rename one.")
    return own.get(bias)


def _positives(store: Store) -> Ints:
    pairs = pairs_of(store)
    return pairs.sum_by_class(counted_images(store)[pairs.image]).astype(np.int64)


@lru_cache(maxsize=4)
def _median_areas(store: Store) -> Floats:
    pairs = pairs_of(store)
    used = counted_images(store)[pairs.image]
    medians = pd.Series(pairs.area_share[used]).groupby(pairs.label[used]).median()
    return medians.reindex(range(len(pairs.classes))).to_numpy()
