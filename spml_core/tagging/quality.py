"""A model's thresholds, and how accurate its tags are on images that it was not tuned on.

The validation images chose its settings, so only test images measure it. A pilot has too few test
images to spare, so they also help to set the thresholds, and each is then measured with thresholds
that were fitted without it.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats, Ints
from spml_core.errors import UserError
from spml_core.labels import Labels
from spml_core.tagging.current_model import TrainedModel, stored_model
from spml_core.text import counted
from spml_core.training import calibration
from spml_core.training.calibration import Calibration, class_shares, usual_k
from spml_core.training.features import blocks
from spml_core.workspace.answers import Answered, newest_answers
from spml_core.workspace.model_choices import Choice, Score
from spml_core.workspace.runs import Run, image_weights
from spml_core.workspace.store import Store

FEWEST_FITTED = 20  # fully labelled images; with fewer, fitted thresholds are worse than guessed
FEWEST_JUDGED = 10  # fully labelled test images for an estimate
MOST_IMAGES = 4000  # of each split
FOLDS, RESAMPLES = 5, 1000


@dataclass(frozen=True)
class Estimate:
    """A measured value and its 95% confidence interval, from resampling the images."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"

    def percent(self) -> str:
        return f"{self.value:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True, eq=False)
class Quality:
    """How accurate a model's tags are.

    Attributes:
        run, title: The key of the model's run, and a description of that run.
        basis: What the probabilities and thresholds rest on.
        fitted_on, judged_on: How many fully labelled images set them, and how many measured them.
        f1, precision, recall: Over all pairs of an image and a class. None if too few test images
            are fully labelled.
        true_f1: F1 on the whole test split, where its full labels were hidden from the run.
        classes_per_image: The estimated mean number of classes in an image.
        classes: A row for each class, with its prevalence, its threshold, and its number of
            positives among the `fitted_on` images.
        changes: How the photographs, classes and answers have changed since the model was trained.
    """

    run: str
    title: str
    basis: Literal["guess", "pilot", "validation"]
    fitted_on: int
    judged_on: int
    f1: Estimate | None
    precision: Estimate | None
    recall: Estimate | None
    true_f1: float | None
    classes_per_image: float
    classes: pd.DataFrame
    changes: list[str] = field(default_factory=list)

    def verdict(self) -> str:
        """Say how far the tags can be trusted."""
        if self.precision and self.recall:
            return (
                f"Of the model's tags, {self.precision.percent()} are right. It finds "
                f"{self.recall.percent()} of the tags that apply."
            )
        if self.basis == "guess":
            return (
                "The model's accuracy has not been measured yet. To measure it, label a pilot: "
                "some photographs in which you mark every class."
            )
        return "Too few test photographs are fully labelled to measure the model's accuracy."

    def grounds(self) -> str:
        """Say what the verdict and the thresholds rest on."""
        judged = (
            f"F1 is {self.f1}. This was measured on {counted(self.judged_on, 'photograph')} that "
            "did not train or tune the model. The ranges are 95% confidence intervals. "
        )
        fitted = f"were fitted on {counted(self.fitted_on, f'{self.basis} photograph')}"
        if self.basis == "guess":
            fitted = f"assume {self.classes_per_image:.2g} classes per photograph, which is a guess"
        return f"{judged * bool(self.f1)}The probabilities and thresholds {fitted}."

    def describe(self) -> str:
        return f"{self.verdict()} {self.grounds()}"


def calibrate(model: TrainedModel) -> Calibration:
    """Fit probabilities and thresholds to the newest answers, which need no training to count."""
    return _held_out(model, newest_answers(model.store).stamp)[1]


def quality(model: TrainedModel) -> Quality:
    """Measure a model with the newest answers. The current model's score enters its history."""
    found = _quality(model, newest_answers(model.store).stamp)
    if model.choice:
        _keep_score(model.store, found)
    return replace(found, changes=model.changes())


def history(model: TrainedModel) -> pd.DataFrame:
    """Return a row for each model that was the current one before this one, and then its own.

    Each earlier model has the score that it had when it was replaced.
    """
    store, rows = model.store, []
    runs = {run.key: run for run in store.all(Run, any_version=True)}
    keys = [choice.key for choice in store.all(Choice) if choice.key in runs]
    scores = {score.key: score for score in store.all(Score)}
    scores[model.key] = _score(_quality(model, newest_answers(store).stamp))
    for key in keys[: keys.index(model.key) + 1] if model.key in keys else [model.key]:
        if key not in scores:  # it was replaced before scores were kept
            with suppress(UserError):
                earlier = _quality(stored_model(store, key), newest_answers(store).stamp)
                scores[key] = _keep_score(store, earlier)
        seen, score = runs[key].spec.study.answers, scores.get(key, Score(key=key))
        counts = (seen.images, seen.labels, seen.simulated) if seen else (0, 0, False)
        rows.append([key, *counts, *(score.f1 or [None] * 3), score.true_f1])
    measured = ["f1", "low", "high", "true_f1"]
    columns = ["run", "images_labelled", "labels_checked", "simulated", *measured]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(measured, float))


def _score(found: Quality) -> Score:
    f1 = (found.f1.value, found.f1.low, found.f1.high) if found.f1 else None
    return Score(key=found.run, f1=f1, true_f1=found.true_f1)


def _keep_score(store: Store, found: Quality) -> Score:
    score = _score(found)
    return score if score == store.get(Score, score.key) else store.cache(score)


@dataclass(frozen=True, eq=False)
class _HeldOut:
    """The validation and test images of a model, with their labels and answers."""

    store: Store
    rows: Ints
    scores: Floats
    labels: Labels
    tested: Bools  # in the test split
    answered: Bools  # fully labelled by a pilot, and not before
    # Given as holding no class. That makes them fully labelled even in class folders, where no
    # other image is, so by themselves they are no fair sample to fit or to measure on.
    blank: Bools
    guess: Calibration

    @property
    def fitting(self) -> Bools:
        """The images that set the probabilities and thresholds."""
        found = self.labels.fully_labelled & (self.answered | ~self.tested)
        needed = np.clip((~self.tested & ~self.blank).sum(), 1, FEWEST_FITTED)
        return np.asarray(found & ((found & ~self.blank).sum() >= needed))

    @property
    def judged(self) -> Bools:
        """The images that measure the tags."""
        found = self.labels.fully_labelled & self.tested
        enough = self.fitting.any() and (found & ~self.blank).sum() >= FEWEST_JUDGED
        return np.asarray(found & enough)

    def weights(self, images: Bools) -> Floats:
        """Weights that make these images a fair sample. Those with a class have a mean of 1."""
        blank = self.blank[images]
        if self.answered[images].any():
            weights = image_weights(self.store, self.rows[images])
        else:
            pool = np.isin(self.tested, self.tested[images])
            sizes = np.bincount(self.blank[pool], minlength=2)
            weights = (sizes / np.bincount(blank, minlength=2).clip(1))[blank.astype(int)]
        return weights / weights[~blank].mean() if not blank.all() else weights

    def fitted(self, images: Bools) -> Calibration:
        present, weights = self.labels.present[images], self.weights(images)
        return calibration.fitted(self.guess, self.scores, images, present, weights)


@lru_cache(maxsize=16)
def _quality(model: TrainedModel, answers: Answered | None) -> Quality:
    held, final = _held_out(model, answers)
    fitting, judged = held.fitting, held.judged
    predicted, prevalence = np.empty(held.scores.shape, bool), np.zeros(len(model.classes))
    for block in blocks(held.scores):
        probabilities = final.probabilities(held.scores[block])
        predicted[block] = probabilities >= final.thresholds
        prevalence += probabilities.sum(axis=0) / len(held.scores)
    f1 = precision = recall = true_f1 = None
    truth = model.in_its_classes(model.store.dataset.labels[held.rows])
    if truth.fully_labelled.all() and not held.labels.fully_labelled[held.tested].all():
        counts = _counts(truth.present, predicted)[:, held.tested].sum(axis=1)
        true_f1 = float(_scores(counts)[0])
    if judged.any():
        fold = np.where(judged & fitting, np.cumsum(judged & fitting) % FOLDS, -1)
        for left_out in (fold == each for each in np.unique(fold[fold >= 0])):
            predicted[left_out] = held.fitted(fitting & ~left_out).predicted(held.scores[left_out])
        counts = _counts(held.labels.present[judged], predicted[judged]) * held.weights(judged)
        f1, precision, recall = _bootstrap(counts)
    classes = {
        "class": model.classes,
        "prevalence": prevalence,
        "threshold": final.thresholds,
        "positives": held.labels.present[fitting].sum(axis=0),
    }
    return Quality(
        model.key,
        model.title,
        "pilot" if held.answered[fitting].any() else "validation" if fitting.any() else "guess",
        int(fitting.sum()),
        int(judged.sum()),
        f1=f1,
        precision=precision,
        recall=recall,
        true_f1=true_f1,
        classes_per_image=float(prevalence.sum()),
        classes=pd.DataFrame(classes),
    )


def _counts(present: Bools, predicted: Bools) -> Floats:
    """(3, images) each image's right tags, all its tags, and its true classes."""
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
def _held_out(model: TrainedModel, answers: Answered | None) -> tuple[_HeldOut, Calibration]:
    parts = []
    for split in ("val", "test"):
        rows, given = model.rows(split), model.given(split)
        if not len(rows):
            raise UserError(
                f"Every {split} photograph of this model has been edited or deleted, so its "
                "thresholds cannot be set. Retrain it.",
                command="spml retrain",
            )
        labels, blank = model.answered(given, rows, answers), given.blank
        answered = labels.fully_labelled & ~given.fully_labelled
        luck = np.random.default_rng(0).random(len(rows))
        first = labels.fully_labelled & ~blank & ~labels.fully_labelled.all()
        kept = np.sort(np.argsort(luck - first)[:MOST_IMAGES])
        scores = _scores_of(model, split, kept.tobytes())
        each = rows, labels.present, labels.absent, answered, blank
        parts.append((scores, *(array[kept] for array in each)))
        if split == "val":
            guess = calibration.guessed(scores, given.present[kept], _guessed_shares(model))
    scores, rows, present, absent, answered, blank = map(np.concatenate, zip(*parts, strict=True))
    tested, labels = np.arange(len(rows)) >= len(parts[0][0]), Labels(present, absent)
    held = _HeldOut(model.store, rows, scores, labels, tested, answered, blank, guess)
    return held, held.fitted(held.fitting) if held.fitting.any() else guess


def _guessed_shares(model: TrainedModel) -> Floats:
    """The share of images that hold each class, from the training labels alone."""
    spec = model.run.spec
    told = model.answered(model.given("train"), model.rows("train"), spec.study.answers)
    k = spec.method.k or usual_k(len(model.classes)) * (1 - told.blank.mean())
    # A class without a single example cannot have been learnt, unless the model reads its name.
    learnt = told.present.any(axis=0) | spec.method.traits.reads_names
    return np.where(learnt, class_shares(told, told[:0], k), 1e-6)


@lru_cache(maxsize=16)
def _scores_of(model: TrainedModel, split: str, images: bytes) -> Floats:
    """Cached apart from the answers, so that a click does not score the images again."""
    return model.scores(split, np.frombuffer(images, np.int64))
