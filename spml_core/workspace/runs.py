"""Stored runs."""

import numpy as np
from msgspec import Struct

from spml_core.arrays import Bools, Floats, digest
from spml_core.training.protocols import ALGORITHM_VERSION, Candidate, SearchProtocol
from spml_core.training.state import score
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.label_sets import LabelSet, named_classes
from spml_core.workspace.store import Address, Record, Store

FULL = "full"  # in place of a bias: every label is kept
NONE = "none"  # in place of a bias: only the fully labelled share is trained on


class Setup(Struct, frozen=True, kw_only=True):
    """What runs must have in common to stand in one table."""

    features: str
    protocol: SearchProtocol
    validation: str = "full"  # or "single": one positive for each validation image
    algorithm: int = ALGORITHM_VERSION


class Method(Struct, frozen=True, kw_only=True):
    """A row of that table: a loss with all that changes it."""

    loss: str
    search: tuple[tuple[str, tuple[float, ...]], ...] = ()  # each parameter's values
    k: float | None = None
    source: str | None = None  # the plugin that defines it


class RunSpec(Struct, frozen=True, kw_only=True):
    """All that is needed to repeat a run."""

    study: Setup
    method: Method
    bias: str
    seed: int
    full_fraction: float = 0.0
    label_set: str | None = None  # its record holds f_i
    bias_variant: str = ""
    bias_note: str = ""

    @property
    def key(self) -> str:
        return digest(self)


class Run(Record, frozen=True, kw_only=True):
    """Arrays: `weights` (L, D + 1), `test_ap` (L,), `losses` and `val_maps` by candidate."""

    kind = "run"
    noun = "run"
    spec: RunSpec
    candidates: tuple[Candidate, ...]
    chosen: int
    diverged: tuple[int, ...]
    epoch: int
    val_map: float
    test_map: float
    auroc: float | None
    threshold: float
    precision: float | None
    recall: float
    missing_rate: float | None  # share of the training positives that the run was not told of

    def sources(self) -> list[Address]:
        drawn = [(LabelSet.kind, self.spec.label_set)] if self.spec.label_set else []
        return [(FeatureSet.kind, self.spec.study.features), *drawn]


def run_scores(store: Store, run: Run, split: str) -> Floats:
    """(images of the split, L) logits, recomputed from the weights."""
    features = store.arrays(store.require(FeatureSet, run.spec.study.features), split)[split]
    return score(store.arrays(run, "weights")["weights"], features)


def fully_labelled(images: int, fraction: float, seed: int) -> Bools:
    """A random share of the training images. A larger share contains every smaller one."""
    return np.random.default_rng([seed, 3]).permutation(images) < round(fraction * images)


def observed_labels(store: Store, spec: RunSpec) -> tuple[Bools, Bools]:
    """The positives that a run trains on (training images, L), and its fully labelled images."""
    truth = store.dataset.labels.present[store.dataset.splits.train]
    complete = fully_labelled(len(truth), 1 if spec.bias == FULL else spec.full_fraction, spec.seed)
    named = truth & complete[:, None]
    if spec.bias not in (FULL, NONE):
        named[~complete] = single_positives(store, spec, "train")[~complete]
    return named, complete


def single_positives(store: Store, spec: RunSpec, split: str) -> Bools:
    assert spec.label_set is not None
    named = named_classes(store, store.require(LabelSet, spec.label_set))
    rows = store.dataset.splits.by_name()[split]
    return np.asarray(named[rows, None] == np.arange(len(store.dataset.classes)))
