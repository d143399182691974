"""Applying a dataset's model: to new photographs, to its own test images, and to missing labels."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats, Ints, digest
from spml_core.datasets.rendering import Rendering
from spml_core.errors import UserError
from spml_core.jobs.queue import Job, Queue
from spml_core.labels import Labels
from spml_core.pipeline.thumbnails import Shot, data_uri
from spml_core.readers.photo_files import file_stamp
from spml_core.readers.photos import read_photo
from spml_core.tagging.current_model import TrainedModel
from spml_core.tagging.predictions import PhotoList, Photos, Predictions, find_photos
from spml_core.tagging.probabilities import calibrate, missing_logits
from spml_core.tagging.quality import quality
from spml_core.tagging.scorer import Predict, scorer_of, scores_file, scratch
from spml_core.tagging.tagger import Tagger
from spml_core.text import counted
from spml_core.training.calibration import sigmoid
from spml_core.training.features import blocks
from spml_core.workspace.answers import newest_answers
from spml_core.workspace.files import load_arrays
from spml_core.writing import write_whole


@dataclass(frozen=True)
class PredictionPlan:
    """Photographs to tag. `queue` starts whatever has to be computed, and `result` has the tags."""

    model: TrainedModel
    photos: PhotoList

    def __post_init__(self) -> None:
        scorer_of(self.model.origin, self.model.run)  # refuses imported features

    def is_done(self) -> bool:
        return self._file().exists()

    def describe(self) -> str:
        return f"{counted(len(self.photos.files), 'photograph')} to tag." * (not self.is_done())

    def queue(self, queue: Queue) -> Job | None:
        if self.is_done():
            return None
        store, files = self.model.origin, tuple(self.photos.files)
        task = Predict(
            dataset=store.name,
            store=store.id,
            version=store.version,
            key=self.model.key,
            files=files,
        )
        return queue.submit(task, f"Tag {counted(len(files), 'photograph')}")

    def result(self) -> Predictions:
        if not (file := self._file()).exists():
            raise UserError("Some photographs changed while they were being tagged. Try again.")
        return tagger(self.model).read(self.photos, load_arrays(file))

    def _file(self) -> Path:
        return scores_file(self.model.origin, self.model.run, self.photos.files)


def plan_prediction(
    model: TrainedModel, photos: Photos, within: Path | None = None
) -> PredictionPlan:
    """Plan to tag files and folders. Nothing outside `within` is read."""
    return PredictionPlan(model, find_photos(photos, within))


def plan_uploads(model: TrainedModel, uploads: Iterable[tuple[str, bytes]]) -> PredictionPlan:
    """Plan to tag files in memory, each with its name. They are saved where a worker finds them."""
    names = {}
    for name, content in uploads:
        key = digest(name, np.frombuffer(content, np.uint8))
        if not (file := scratch(model.store) / f"upload-{key}").exists():
            with write_whole(file, sync=False) as opened:
                opened.write(content)
        names[str(file)] = name
    return PredictionPlan(model, PhotoList(list(names.values()), list(names)))


def tagger(model: TrainedModel) -> Tagger:
    """Return the model with today's class names and thresholds, ready to tag or to be saved."""
    scorer = scorer_of(model.origin, model.run)
    return Tagger(scorer, model.classes, model.outputs, calibrate(model), about(model))


def about(model: TrainedModel) -> str:
    """Say which model this is, how accurate it is, and what has changed since it was trained."""
    return f"{model.title}. {quality(model).describe()} {model.notice()}".strip()


def file_shot(model: TrainedModel, file: str, pixels: int) -> Shot:
    """Return a picture file for a page, with the bands and the scale that the model sees."""
    return _file_shot(file, pixels, model.origin.dataset.rendering, file_stamp(file))


@lru_cache(maxsize=128)
def _file_shot(file: str, pixels: int, rendering: Rendering, stamp: object) -> Shot:
    image = read_photo(file, (0, 0), file, rendering).image
    return Shot(data_uri(image, pixels), image.size)


def held_out_examples(model: TrainedModel, count: int = 12) -> tuple[Ints, Predictions]:
    """Tag a few test images from their stored features. Returns their rows, and the tags."""
    dataset, test = model.store.dataset, model.rows("test")
    places = np.random.default_rng(0).permutation(len(test))[:count]
    rows, scores = test[places], model.scores("test", places)
    names, files = ([each[row] for row in rows] for each in (dataset.file_names, dataset.photos))
    found = Predictions(model.classes, names, files, scores, calibrate(model), about(model))
    if not model.run.spec.method.traits.reads_regions:
        return rows, found
    by_region, clusters = map(np.array, zip(*map(model.regions, rows), strict=True))
    return rows, replace(found, region_scores=by_region, clusters=clusters)


def completed_labels(model: TrainedModel) -> pd.DataFrame:
    """Return a row for each label that is present, whose `source` is given, answer or model.

    The model fills in only what nobody has said, and only in the photographs and classes that it
    was trained with. A validation or test split that is fully labelled is left out.
    """
    dataset, answers = model.store.dataset, newest_answers(model.store)
    calibration, tables = calibrate(model), []

    def add(split: str, rows: Ints, given: Labels, chances: Floats, tagged: Bools) -> None:
        known = answers.over(given, rows)
        image, label = np.nonzero(known.present | known.unknown & tagged)
        by_whom = [~known.present[image, label], given.present[image, label]]
        table = {
            "file_name": [dataset.file_names[row] for row in rows[image]],
            "class": np.array(dataset.classes)[label],
            "source": np.select(by_whom, ["model", "given"], "answer"),
            "probability": np.where(known.present, 1, chances)[image, label].round(4),
            "split": split,
        }
        tables.append(pd.DataFrame(table))

    thresholds = np.ones(len(dataset.classes))
    thresholds[model.columns] = calibration.thresholds
    seen = np.concatenate([model.rows(split) for split in dataset.splits.by_name()])
    for split, everything in dataset.splits.by_name().items():
        rows, given = model.rows(split), model.given(split)
        if split != "train" and given.fully_labelled.all():
            continue
        for block in blocks(given.present):
            labels = dataset.labels[rows[block]]
            labels.present[:, model.columns] = given.present[block]
            labels.absent[:, model.columns] = given.absent[block]
            chances = np.full(labels.present.shape, np.nan)
            chances[:, model.columns] = sigmoid(missing_logits(model, split, block))
            add(split, rows[block], labels, chances, chances >= thresholds)
        labels = dataset.labels[newer := np.setdiff1d(everything, seen)]
        add(split, newer, labels, np.full(labels.present.shape, np.nan), labels.present)
    return pd.concat(tables, ignore_index=True)
