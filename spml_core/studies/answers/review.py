"""The training labels that a run thinks are missing, for annotators to check."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from spml_core.arrays import Floats, Ints
from spml_core.errors import UserError
from spml_core.labels import Labels
from spml_core.studies.runs import results
from spml_core.studies.runs.naming import study_title
from spml_core.training.features import blocks
from spml_core.workspace.runs import Run, run_scores, training_labels
from spml_core.workspace.store import Store

LENGTH, LONGEST = 1000, 1_000_000


@dataclass(frozen=True, eq=False)
class Review:
    """The likeliest of a run's unknown labels. What needs the truth is None without it."""

    run: Run
    title: str  # of the run
    synthetic: bool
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
    unsure = [run for run in runs if run.spec.kept_share < 1 or run.missing_rate is None]
    return sorted(unsure, key=lambda run: (run.spec.full_fraction, -run.val_map))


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
    logits_of: Callable[[slice], Floats], labels: Labels, length: int
) -> tuple[Ints, Ints, Floats]:
    """Image, class and logit of the highest-scoring unknown labels; ties go by image and class.

    Scores are made a block of images at a time, so memory does not grow with images x classes.
    """
    classes = labels.present.shape[1]
    places, best = np.empty(0, np.int64), np.empty(0, np.float32)
    for block in blocks(labels.present):
        logits, least = logits_of(block), best[-1] if len(best) == length else -np.inf
        found = np.flatnonzero((logits > least) & labels[block].unknown)
        places = np.concatenate([places, block.start * classes + found])
        best = np.concatenate([best, logits.ravel()[found]])
        kept = np.argsort(-best, kind="stable")[:length]
        places, best = places[kept], best[kept]
    return places // classes, places % classes, best


@lru_cache(maxsize=4)
def _review(store: Store, key: str, length: int) -> Review:
    from scipy.special import expit

    run, dataset = store.require(Run, key), store.dataset
    told, train = training_labels(store, run.spec), dataset.splits.train
    if told.fully_labelled.all():
        raise UserError("This run had every label, so none is missing. Choose another run.")
    image, label, logits = likeliest_unknown(partial(run_scores, store, run, "train"), told, length)
    rows, names = train[image], np.array(dataset.classes, dtype=object)
    table = pd.DataFrame(
        {
            "rank": np.arange(1, len(rows) + 1),
            "image_id": [dataset.image_ids[row] for row in rows],
            "file_name": [dataset.file_names[row] for row in rows],
            "class": names[label],
            "score": expit(logits.astype(float)).round(6),
            "named": ["; ".join(names[present]) for present in told.present[image]],
        }
    )
    truth, missing = dataset.labels[train], None
    if truth.fully_labelled.all():
        missing = int((truth.present & told.unknown).sum())
        table["present"] = truth.present[image, label]
    title = f"{run_names([run])[key]} ({study_title(store, run.spec.study)})"
    return Review(run, title, dataset.synthetic, table, rows, int(told.unknown.sum()), missing)
