"""Drawing label sets under a bias, and importing them from a file."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np

from spml_core.arrays import Ints, digest
from spml_core.bias.rules import RESERVED, draw
from spml_core.errors import UserError, look_up
from spml_core.pipeline.labels import biases
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.labels.evidence import pairs_of
from spml_core.readers.side_files.single_positives import read_single_positives
from spml_core.text import counted
from spml_core.workspace.label_sets import LabelSet, imported_sets
from spml_core.workspace.outputs import note_inputs
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import check_name

SEEDS = (0, 1, 2)  # the default wherever label sets are drawn or runs are trained
LARGEST_SEED = 2**32 - 1


def check_seed(seed: int) -> None:
    if not 0 <= seed <= LARGEST_SEED:
        raise UserError(f"A seed is a whole number from 0 to {LARGEST_SEED}, not {seed}.")


def label_set(store: Store, bias: str, seed: int, options: BiasOptions) -> LabelSet:
    """Return a stored label set, and draw it first if it is missing.

    Parameters
    ----------
    store
        The version of the dataset.
    bias
        The name of a bias, or of an imported label set.
    seed
        The seed of the draw. An imported label set serves every seed.
    options
        The options of the biases, and the plugin.

    Examples
    --------
    >>> drawn = label_set(store, "size", 0, BiasOptions())
    >>> named = named_classes(store, drawn)
    """
    record = planned_set(store, bias, seed, options)
    if stored := store.usable(LabelSet, record.key):
        return stored
    if record.imported:
        raise UserError(
            f"The label set {bias!r} is damaged, and was {record.note}. Import it again."
        )
    probabilities = biases.resolve(store, bias, options).probabilities
    named = draw(pairs_of(store), probabilities, store.dataset.splits.rows, seed)
    return store.put(record, {"named": named})


def planned_set(store: Store, bias: str, seed: int, options: BiasOptions) -> LabelSet:
    """Return the record that `label_set` would return, without drawing or storing anything."""
    check_seed(seed)
    if own := imported(store, bias, options):
        return own
    if reason := biases.why_not_simulated(store):
        raise biases.unavailable(bias, reason)
    found = biases.resolve(store, bias, options)
    return LabelSet(
        key=digest(store.key, found.variant, int(seed)),
        bias=bias,
        seed=int(seed),
        variant=found.variant,
        note=found.note,
        frequencies=found.frequencies,
        fallbacks=found.fallbacks,
    )


def label_sets(
    store: Store, names: Sequence[str], seeds: Sequence[int], options: BiasOptions
) -> list[LabelSet]:
    """Draw each bias with each seed. Nothing is drawn unless all the biases are available."""
    wanted = list(product(names, seeds))
    for bias, seed in wanted:
        planned_set(store, bias, seed, options)
    return list(dict.fromkeys(label_set(store, bias, seed, options) for bias, seed in wanted))


def remarks(label_set: LabelSet) -> str:
    """Say what a label set was drawn from, and how many images fell back to another rule."""
    other = "fitted" if label_set.bias == "caption" else "uniform"
    count = label_set.fallbacks
    fallbacks = f"{counted(count, 'training image')} fell back to {other}" if count else ""
    return "; ".join(filter(None, [label_set.note, fallbacks]))


def import_label_set(
    store: Store, name: str, path: Path, encoding: str | None = None
) -> tuple[LabelSet, list[str]]:
    """Store a CSV file of one class per image as the bias `name`. Also return the import report."""
    check_name(name)
    if name in RESERVED:
        raise UserError(f"{name!r} is a built-in bias. Choose another name for your labels.")
    named, lines = read_single_positives(path, store.dataset, encoding)
    label_set, report = put_imported(store, name, named, Path(path).name)
    note_inputs(store, path)
    return label_set, [*lines, *report]


def put_imported(store: Store, name: str, named: Ints, source: str) -> tuple[LabelSet, list[str]]:
    """Store `named`, each image's class index or -1, as the bias `name`. Also return warnings."""
    named, train, report = named.astype(np.int32), store.dataset.splits.train, []
    note = f"imported from {source}"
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
    if (earlier := imported_sets(store).get(name)) and earlier.key != record.key:
        report.append(
            f"These labels take the place of those {earlier.note}, which had the name {name!r}. "
            "Those and their runs are kept, and are used again if you remove these."
        )
    # The note is in each run's key, so the same labels from another file keep their first one.
    return store.put(store.get(LabelSet, record.key) or record, {"named": named}), report


def imported(store: Store, bias: str, options: BiasOptions) -> LabelSet | None:
    """Return the imported label set of this name, or None if the name is that of a rule."""
    own, rules = imported_sets(store), biases.rules(options)
    look_up("bias", bias, dict.fromkeys([*rules, *own]))
    if bias in own and bias in rules:
        raise UserError(f"{bias!r} names an imported label set and a plugin's bias. Rename one.")
    return own.get(bias)
