"""The training labels that a run thinks are missing, for annotators to check."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats, Ints
from spml_core.errors import UserError
from spml_core.studies.labels.biases import why_not_simulated
from spml_core.studies.runs import results
from spml_core.training.state import score
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.label_sets import LabelSet, named_classes
from spml_core.workspace.runs import FULL, NONE, Run, fully_labelled
from spml_core.workspace.store import Store

LENGTH, LONGEST = 1000, 1_000_000
SCORES_AT_ONCE = 2**21


@dataclass(frozen=True, eq=False)
class Review:
    """The likeliest of a run's unknown labels. What needs the truth is None without it."""

    table: pd.DataFrame  # rank, image_id, file_name, class, score, named; `present` with the truth
    rows: Ints  # each line's image
    unknown: int  # labels that the run was told nothing about
    missing: int | None  # how many of those are really present

    def for_annotators(self) -> pd.DataFrame:
        """Without the answers, and with a column for theirs."""
        return self.table.assign(present="")

    def precision(self, points: int = 200) -> pd.DataFrame | None:
        """length, found, precision and recall of the list's first lines, at up to `points` cuts."""
        if self.missing is None:
            return None
        total = len(self.table)
        round_lengths = [10**power for power in range(7) if 10**power < total]
        cuts = np.union1d(np.geomspace(1, total, points).round(), [*round_lengths, total])
        lengths = cuts.astype(np.int64)
        found = self.table["present"].to_numpy().cumsum()[lengths - 1]
        recall = found / self.missing if self.missing else np.nan
        return pd.DataFrame(
            {"length": lengths, "found": found, "precision": found / lengths, "recall": recall}
        )

    def describe(self) -> str:
        size = f"The {len(self.table):,} likeliest of {self.unknown:,} unknown labels."
        if self.missing is None:
            return f"{size} The truth is unknown here, so only checking can tell their precision."
        found = int(self.table["present"].sum())
        return (
            f"{size} {found:,} of them ({found / len(self.table):.1%}) are really missing, against "
            f"{self.missing / self.unknown:.1%} of a random list. In all, {self.missing:,} are."
        )


def reviewable(runs: Iterable[Run]) -> list[Run]:
    """The runs that have unknown labels: the least labelled first, then the best on validation."""
    partial = [run for run in runs if run.spec.bias != FULL and run.spec.full_fraction < 1]
    return sorted(partial, key=lambda run: (run.spec.full_fraction, -run.val_map))


def run_names(runs: list[Run]) -> dict[str, str]:
    """A line for each of one study's runs, by key."""
    return {
        run["key"]: f"{run['row']} on {run['column']}, {100 * run['full_fraction']:.3g}% fully "
        f"labelled, seed {run['seed']}"
        for run in results.run_table(runs).to_dict("records")
    }


def find_run(store: Store, study: str | None = None, **wanted: object) -> Run:
    """The first reviewable run with these values of `describe_run`, from the newest such study."""
    wanted = {name: value for name, value in wanted.items() if value is not None}
    of_study = results.find_study(store, study)[1]  # also says so if there is no run at all
    for runs in [of_study] if study else results.studies(store).values():
        matches = [run for run in runs if wanted.items() <= results.describe_run(run).items()]
        if found := reviewable(matches):
            return found[0]
    choice = "".join(f", {name} {value}" for name, value in wanted.items())
    raise UserError(
        f"{store.name!r} has no run with unknown labels{choice}. "
        f"`spml results {store.name} --json` lists its runs."
    )


def review(store: Store, run: Run, length: int = LENGTH) -> Review:
    if not 1 <= length <= LONGEST:
        raise UserError(f"A list's length lies between 1 and {LONGEST:,}, not at {length:,}.")
    return _review(store, run.key, length)


def likeliest_unknown(
    weights: Floats, features: Floats, named: Ints, complete: Bools, length: int
) -> tuple[Ints, Ints, Floats]:
    """Image, class and logit of the highest-scoring unknown labels; ties go by image and class.

    `named` is each image's one known class or -1, and nothing is unknown where `complete`.
    Scores are made a block at a time, so memory does not grow with images x classes.
    """
    classes, images = len(weights), np.flatnonzero(~complete)
    block = max(1, SCORES_AT_ONCE // max(weights.shape))
    places, best = np.empty(0, np.int64), np.empty(0, np.float32)
    for start in range(0, len(images), block):
        rows = images[start : start + block]
        logits = score(weights, features[rows])
        logits[named[rows, None] == np.arange(classes)] = -np.inf
        row, label = np.nonzero(logits > (best[-1] if len(best) == length else -np.inf))
        places = np.concatenate([places, rows[row] * classes + label])
        best = np.concatenate([best, logits[row, label]])
        kept = np.argsort(-best, kind="stable")[:length]
        places, best = places[kept], best[kept]
    return places // classes, places % classes, best


@lru_cache(maxsize=4)
def _review(store: Store, key: str, length: int) -> Review:
    from scipy.special import expit

    run, dataset = store.require(Run, key), store.dataset
    spec, train, classes = run.spec, dataset.splits.train, dataset.classes
    complete = fully_labelled(len(train), spec.full_fraction, spec.seed)
    if spec.bias == FULL or complete.all():
        raise UserError("This run had every label, so none is missing. Choose another run.")
    named: Ints = np.full(len(train), -1)
    if spec.bias != NONE and spec.label_set:
        named = named_classes(store, store.require(LabelSet, spec.label_set))[train]
    features = store.arrays(store.require(FeatureSet, spec.study.features), "train")["train"]
    weights = store.arrays(run, "weights")["weights"]
    image, label, logits = likeliest_unknown(weights, features, named, complete, length)
    rows, names = train[image], np.array([*classes, ""], dtype=object)
    table = pd.DataFrame(
        {
            "rank": np.arange(1, len(rows) + 1),
            "image_id": [dataset.image_ids[row] for row in rows],
            "file_name": [dataset.file_names[row] for row in rows],
            "class": names[label],
            "score": expit(logits.astype(float)).round(6),
            "named": names[named[image]],
        }
    )
    told = ~complete & (named >= 0)
    unknown = int((~complete).sum()) * len(classes) - int(told.sum())
    if why_not_simulated(store):
        return Review(table, rows, unknown, None)
    positives = np.count_nonzero(dataset.labels.present, axis=1)[train[~complete]].sum()
    missing = int(positives - dataset.labels.present[train[told], named[told]].sum())
    return Review(table.assign(present=dataset.labels.present[rows, label]), rows, unknown, missing)
