"""A run's thresholds, and how good its labels are on images that chose nothing about it.

Validation images chose its settings, so only test images judge it. Those of a pilot are too few to
spare, so they help to set the thresholds too, and each is judged by thresholds made without it.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats, Ints
from spml_core.labels import Labels
from spml_core.tagging.review import run_title
from spml_core.text import counted
from spml_core.training import calibration
from spml_core.training.calibration import Calibration, class_shares
from spml_core.workspace.answers import Answered, newest_answers, seen_answers
from spml_core.workspace.runs import (
    Run,
    by_identity,
    given_labels,
    image_weights,
    run_scores,
    training_labels,
)
from spml_core.workspace.store import Store

FEWEST_FITTED, FEWEST_JUDGED = 20, 10  # fully labelled images; fewer would do harm, or tell nothing
MOST_IMAGES = 4000  # of each split
FOLDS, RESAMPLES = 5, 1000


@dataclass(frozen=True)
class Estimate:
    """With its 95% interval, from resampling the images."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"

    def percent(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True, eq=False)
class Quality:
    run: str
    title: str  # of the run
    basis: Literal["guess", "pilot", "validation"]  # of the probabilities and thresholds
    fitted_on: int  # fully labelled images
    judged_on: int
    f1: Estimate | None  # over all image-class pairs; None without enough images to judge on
    precision: Estimate | None
    recall: Estimate | None
    true_f1: float | None  # on the test split, where its full labels were hidden from the run
    classes_per_image: float
    classes: pd.DataFrame  # class, prevalence, threshold, and its positives in `fitted_on`

    def verdict(self) -> str:
        """How far to trust its tags."""
        if self.precision and self.recall:
            return (
                f"Of its tags, {self.precision.percent()} are right. It finds "
                f"{self.recall.percent()} of those that apply."
            )
        if self.basis == "guess":
            return (
                "Nothing tells yet how often its tags are right, and it guesses that a photograph "
                f"holds {self.classes_per_image:.2g} classes. A pilot, some photographs labelled "
                "fully, settles both."
            )
        return "Too few test images are labelled fully to tell how often its tags are right."

    def grounds(self) -> str:
        judged = (
            f"F1 is {self.f1}. Brackets hold 95% intervals, from {self.judged_on:,} images that "
            "chose neither the model's settings nor their own thresholds. "
        )
        images = counted(self.fitted_on, f"{self.basis} image")
        fitted = "a guess" if self.basis == "guess" else f"fitted on {images}"
        return f"{judged * bool(self.f1)}Probabilities and thresholds are {fitted}."

    def describe(self) -> str:
        return f"{self.verdict()} {self.grounds()}"


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Images that a run was not trained on."""

    store: Store
    rows: Ints
    scores: Floats
    labels: Labels
    tested: Bools  # of the test split
    answered: Bools  # fully labelled by a pilot, and not before
    guess: Calibration

    @property
    def fitting(self) -> Bools:
        found = self.labels.fully_labelled & (self.answered | ~self.tested)
        return np.asarray(found & (found.sum() >= min(FEWEST_FITTED, (~self.tested).sum())))

    def weights(self, images: Bools) -> Floats:
        if self.answered[images].any():
            return image_weights(self.store, self.rows[images])
        return np.ones(images.sum())

    def fitted(self, images: Bools) -> Calibration:
        present, weights = self.labels.present[images], self.weights(images)
        return calibration.fitted(self.guess, self.scores, images, present, weights)


def calibrate(store: Store, run: Run) -> Calibration:
    """With the newest answers, which need no training to take effect here."""
    return _held_out(store, run.key, newest_answers(store).stamp)[1]


def quality(store: Store, run: Run) -> Quality:
    return _quality(store, run.key, newest_answers(store).stamp)


def history(store: Store, run: Run) -> pd.DataFrame:
    """The runs that differ from this one in their answers alone, all judged by today's pilot."""
    runs, first = by_identity(store.all(Run)).values(), run.spec.without_answers().identity
    alike = [each for each in runs if each.spec.without_answers().identity == first]
    rows = []
    for each in sorted(alike, key=lambda each: getattr(each.spec.study.answers, "sheets", 0)):
        seen, found = each.spec.study.answers, quality(store, each)
        counts = (seen.images, seen.labels, seen.simulated) if seen else (0, 0, False)
        f1 = vars(found.f1).values() if found.f1 else [np.nan] * 3
        rows.append([each.key, *counts, *f1, np.nan if found.true_f1 is None else found.true_f1])
    names = "run images_labelled labels_checked simulated f1 low high true_f1"
    return pd.DataFrame(rows, columns=names.split())


@lru_cache(maxsize=16)
def _quality(store: Store, key: str, stamp: Answered | None) -> Quality:
    held, final = _held_out(store, key, stamp)
    fitting, judged = held.fitting, held.tested & held.labels.fully_labelled
    predicted, f1, precision, recall = final.predicted(held.scores), None, None, None
    truth, true_f1 = store.dataset.labels[held.rows], None
    if truth.fully_labelled.all() and not judged[held.tested].all():
        counts = _counts(truth.present, predicted)[:, held.tested].sum(axis=1)
        true_f1 = float(_scores(counts)[0])
    if fitting.any() and judged.sum() >= FEWEST_JUDGED:
        fold = np.where(judged & fitting, np.cumsum(judged) % FOLDS, -1)
        for left_out in (fold == each for each in np.unique(fold[fold >= 0])):
            predicted[left_out] = held.fitted(fitting & ~left_out).predicted(held.scores[left_out])
        counts = _counts(held.labels.present, predicted)[:, judged] * held.weights(judged)
        f1, precision, recall = _bootstrap(counts)
    prevalence = final.probabilities(held.scores).mean(axis=0)
    classes = {
        "class": store.dataset.classes,
        "prevalence": prevalence,
        "threshold": final.thresholds,
        "positives": held.labels.present[fitting].sum(axis=0),
    }
    return Quality(
        key,
        run_title(store, store.require(Run, key)),
        "pilot" if held.answered[fitting].any() else "validation" if fitting.any() else "guess",
        int(fitting.sum()),
        int(judged.sum()) if f1 else 0,
        f1=f1,
        precision=precision,
        recall=recall,
        true_f1=true_f1,
        classes_per_image=float(prevalence.sum()),
        classes=pd.DataFrame(classes),
    )


def _counts(present: Bools, predicted: Bools) -> Floats:
    """(3, images) each image's hits, predictions and positives."""
    return np.array([each.sum(axis=1) for each in (present & predicted, predicted, present)], float)


def _scores(counts: Floats) -> Floats:
    """F1, precision and recall."""
    hits, predictions, positives = counts
    wholes = np.array([(predictions + positives) / 2, predictions, positives])
    return np.asarray(hits / np.maximum(wholes, 1e-9))


def _bootstrap(counts: Floats) -> list[Estimate]:
    images = counts.shape[1]
    drawn = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    low, high = np.quantile(_scores(counts @ drawn.T), [0.025, 0.975], axis=1).tolist()
    return list(map(Estimate, _scores(counts.sum(axis=1)).tolist(), low, high))


@lru_cache(maxsize=8)
def _held_out(store: Store, key: str, stamp: Answered | None) -> tuple[HeldOut, Calibration]:
    run, answers = store.require(Run, key), seen_answers(store, stamp)
    parts = []
    for split in ("val", "test"):
        rows, given = store.dataset.splits.by_name()[split], given_labels(store, run.spec, split)
        labels = answers.over(given, rows)
        luck = np.random.default_rng(0).random(len(rows))
        kept = np.sort(np.argsort(luck - labels.fully_labelled)[:MOST_IMAGES])  # labelled first
        scores = _scores_of(store, key, split, kept.tobytes())
        answered = labels.fully_labelled & ~given.fully_labelled
        parts.append(
            (rows[kept], scores, labels.present[kept], labels.absent[kept], answered[kept])
        )
        if split == "val":
            named = Labels.of(training_labels(store, run.spec).present, fully_labelled=False)
            shares = class_shares(named, named[:0], run.spec.method.k)
            guess = calibration.guessed(scores, given.present[kept], shares)
    rows, scores, present, absent, answered = map(np.concatenate, zip(*parts, strict=True))
    tested = np.arange(len(rows)) >= len(parts[0][0])
    held = HeldOut(store, rows, scores, Labels(present, absent), tested, answered, guess)
    return held, held.fitted(held.fitting)


@lru_cache(maxsize=16)
def _scores_of(store: Store, key: str, split: str, images: bytes) -> Floats:
    """Kept apart from the answers, so that a click does not score the images again."""
    return run_scores(store, store.require(Run, key), split, np.frombuffer(images, np.int64))
