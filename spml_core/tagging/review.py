"""The training labels that a run thinks are missing, for annotators to check."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
import pandas as pd

from spml_core.arrays import Ints
from spml_core.errors import UserError
from spml_core.pipeline.runs import records
from spml_core.pipeline.runs.ranking import likeliest_of_each_class, likeliest_unknown
from spml_core.pipeline.runs.records import study_title
from spml_core.training.models import MODELS
from spml_core.workspace.answers import Answered, newest_answers, seen_answers
from spml_core.workspace.runs import Run, run_scores, training_labels
from spml_core.workspace.store import Store

LENGTH, LONGEST = 1000, 1_000_000
PER_CLASS, PER_CLASS_CHOICES = 12, (4, 8, 12, 24, 48)


@dataclass(frozen=True, eq=False)
class Review:
    """The likeliest of a run's unknown labels. What needs the truth is None without it."""

    run: Run
    title: str  # of the run
    synthetic: bool
    table: pd.DataFrame  # rank, image_id, file_name, class, score, named; `present` with the truth
    rows: Ints  # each line's image
    labels: Ints  # and class
    unknown: int  # labels that the run was told nothing about
    missing: int | None  # how many of those are really present
    per_class: int | None = None  # where it lists so many of each class, one class after another

    def for_annotators(self) -> pd.DataFrame:
        """Without the answers, and with a column for theirs."""
        return self.table.assign(present="")

    def precision(self, points: int = 200) -> pd.DataFrame | None:
        """length, found, precision and recall of the list's first lines, at up to `points` cuts."""
        if self.missing is None or self.per_class:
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
        if self.per_class:
            size = (
                f"The {self.per_class:,} likeliest of each class: {len(self.table):,} of "
                f"{self.unknown:,} unknown labels."
            )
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
    scoring = [run for run in unsure if run.weights or "train" in run.scores]
    return sorted(scoring, key=lambda run: (run.spec.full_fraction, -(run.val_map or 0)))


def _learns(run: Run) -> bool:
    return run.spec.method.model not in MODELS or MODELS[run.spec.method.model].learns


def run_title(store: Store, run: Run) -> str:
    spec, study = run.spec, study_title(store, run.spec.study)
    labels = f"{spec.bias} labels of {store.name}{' (synthetic data)' * store.dataset.synthetic}"
    share = f", {100 * spec.full_fraction:.3g}% fully labelled" if spec.full_fraction else ""
    return f"{spec.method.name}, trained on the {labels}{share}, seed {spec.seed} ({study})"


def find_run(store: Store, study: str | None = None, **wanted: object) -> Run:
    """The first reviewable run with these values of `describe_run`, from the newest such study."""
    wanted = {name: value for name, value in wanted.items() if value is not None}
    of_study = records.find_study(store, study)[1]  # also says so if there is no run at all
    for runs in [of_study] if study else records.studies(store).values():
        if not (study or "key" in wanted):
            runs = list(filter(_learns, runs))
        matches = [run for run in runs if wanted.items() <= records.describe_run(run).items()]
        if found := reviewable(matches):
            return found[0]
    choice = "".join(f", {name} {value}" for name, value in wanted.items())
    raise UserError(
        f"{store.name!r} has no run with unknown labels{choice}. "
        f"`spml results {store.name} --json` lists its runs."
    )


def review(store: Store, run: Run, length: int = LENGTH, per_class: int | None = None) -> Review:
    """Labels that were answered since the run was trained make room for others."""
    return _review(store, run.key, length, per_class, newest_answers(store).stamp)


def questions(store: Store, run: Run, per_class: int) -> pd.DataFrame:
    """They stay the same while they are answered."""
    asked, labels = _review(store, run.key, LENGTH, per_class, None), newest_answers(store).labels
    present, absent = (said[asked.rows, asked.labels] for said in (labels.present, labels.absent))
    answer = pd.Series(present.tolist(), dtype=object).where(present | absent, None)
    return asked.table[["file_name", "class"]].assign(row=asked.rows, answer=answer)


@lru_cache(maxsize=4)
def _review(
    store: Store, key: str, length: int, per_class: int | None, since: Answered | None
) -> Review:
    from scipy.special import expit

    for number in (length, length if per_class is None else per_class):
        if not 1 <= number <= LONGEST:
            raise UserError(f"A list's length lies between 1 and {LONGEST:,}, not at {number:,}.")
    run, dataset = store.require(Run, key), store.dataset
    told, train = training_labels(store, run.spec), dataset.splits.train
    if told.fully_labelled.all():
        raise UserError("This run had every label, so none is missing. Choose another run.")
    if (told := seen_answers(store, since).over(told, train)).fully_labelled.all():
        raise UserError("Every label of the training images is known or answered by now.")
    rank = likeliest_of_each_class if per_class else likeliest_unknown
    image, label, logits = rank(partial(run_scores, store, run, "train"), told, per_class or length)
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
    title, unknown = run_title(store, run), int(told.unknown.sum())
    return Review(run, title, dataset.synthetic, table, rows, label, unknown, missing, per_class)
