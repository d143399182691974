"""Applying a stored run: to new photographs, to its dataset's own, and to the labels it lacks."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import pandas as pd

from spml_core.arrays import Ints, digest
from spml_core.errors import UserError
from spml_core.features.backbones import find_backbone
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.thumbnails import Shot, data_uri
from spml_core.readers.photos import read_photo
from spml_core.tagging import quality
from spml_core.tagging.predict import job
from spml_core.tagging.predictions import Predictions
from spml_core.tagging.tagger import Tagger
from spml_core.text import counted, duration
from spml_core.training.features import blocks
from spml_core.training.models import MODELS
from spml_core.workspace.answers import newest_answers
from spml_core.workspace.features import FeatureSet, image_regions
from spml_core.workspace.files import load_arrays
from spml_core.workspace.runs import Run, given_labels, run_scores, run_weights, training_labels
from spml_core.workspace.store import Store
from spml_core.writing import write_whole


@dataclass(frozen=True)
class PredictionPlan:
    store: Store
    run: Run
    names: list[str]
    files: list[str]

    def __post_init__(self) -> None:
        job.scorer_of(self.store, self.run)  # refuses at once where the features were imported

    def todo(self) -> int:
        """Photographs still to score."""
        wanted = job.score_files(self.store, self.run, self.files)
        return sum(len(photos) for file, photos in wanted if not file.exists())

    def describe(self) -> str:
        scorer = job.scorer_of(self.store, self.run)
        seconds = find_backbone(scorer.backbone).seconds(todo := self.todo(), scorer.resolution)
        return f"{counted(todo, 'photograph')} to tag, in about {duration(seconds)}." * bool(todo)

    def queue(self, queue: Queue) -> Job | None:
        if not self.todo():
            return None
        store, files = self.store, tuple(self.files)
        task = job.Predict(
            dataset=store.name, store=store.id, version=store.version, key=self.run.key, files=files
        )
        return queue.submit(task, f"Tag {counted(len(files), 'photograph')}")

    def result(self) -> Predictions:
        if self.todo():
            raise UserError("Some photographs changed while they were tagged. Try again.")
        scored = [
            load_arrays(file) for file, _ in job.score_files(self.store, self.run, self.files)
        ]
        return tagger(self.store, self.run).read(self.names, self.files, scored)


def usable_runs(store: Store) -> list[Run]:
    """Those that can tag, the default first: the best on validation.

    Only runs with the same validation labels compare, so those like the newest come first. Runs on
    imported features, which cannot tag new photographs, come last.
    """
    imported = {record.key for record in store.all(FeatureSet) if not record.backbone}
    runs = [run for run in store.all(Run) if run.weights and not run.spec.study.checked]
    groups = [(run.spec.study.answers, run.spec.study.validation) for run in runs]
    age = {group: -place for place, group in enumerate(groups)}
    ranks = {
        run.key: (run.spec.study.features in imported, age[group], -(run.val_map or 0))
        for run, group in zip(runs, groups, strict=True)
    }
    return sorted(runs, key=lambda run: ranks[run.key])


def tagging_run(store: Store, key: str | None) -> Run:
    if key:
        run_weights(store, run := store.require(Run, key))  # or else it says what is wrong
        return run
    if runs := usable_runs(store):
        return runs[0]
    raise UserError(
        f"{store.name!r} has no trained model yet. Train one.",
        command=f"`spml retrain {store.name}`",
    )


def can_travel(store: Store, run: Run) -> bool:
    return bool(store.require(FeatureSet, run.spec.study.features).backbone)


def tagger(store: Store, run: Run) -> Tagger:
    scorer = job.scorer_of(store, run)
    return Tagger(scorer, store.dataset.classes, quality.calibrate(store, run), _about(store, run))


def keep_upload(store: Store, name: str, content: bytes) -> str:
    """Where a worker can read it. The same content again is the same file."""
    file = job.scratch(store) / f"upload-{digest(name, np.frombuffer(content, np.uint8))}"
    if not file.exists():
        with write_whole(file, sync=False) as opened:
            opened.write(content)
    return str(file)


def file_shot(file: str, pixels: int) -> Shot:
    return _file_shot(file, pixels, job.file_stamp(file))


@lru_cache(maxsize=128)
def _file_shot(file: str, pixels: int, stamp: object) -> Shot:
    image = read_photo(file, (0, 0), file).image
    return Shot(data_uri(image, pixels), image.size)


def held_out_examples(store: Store, run: Run, count: int) -> tuple[Ints, Predictions]:
    """Some test images, from their stored features: their rows, and what the run says of them."""
    dataset, model = store.dataset, MODELS[run.spec.method.model]
    places = np.random.default_rng(0).permutation(len(dataset.splits.test))[:count]
    rows, scores = dataset.splits.test[places], run_scores(store, run, "test", places)
    names, files = ([each[row] for row in rows] for each in (dataset.file_names, dataset.photos))
    calibration, about = quality.calibrate(store, run), _about(store, run)
    found = Predictions(dataset.classes, names, files, scores, calibration, about)
    if not model.reads_regions:
        return rows, found
    seen = [image_regions(store, run.spec.study.features, row) for row in rows]
    weights, clusters = run_weights(store, run), np.array([each for _, _, each in seen])
    by_region = [model.region_logits(weights, pooled, regions) for pooled, regions, _ in seen]
    return rows, replace(found, region_scores=np.concatenate(by_region), clusters=clusters)


def completed_labels(store: Store, run: Run) -> pd.DataFrame:
    """A row for each label that is present: `given`, an `answer`, or the `model`'s.

    The model fills in only what nobody has said. Splits that were fully labelled are left out.
    """
    dataset, answers = store.dataset, newest_answers(store)
    calibration, tables = quality.calibrate(store, run), []
    for split, rows in dataset.splits.by_name().items():
        if split == "train":
            given = training_labels(store, run.spec.without_answers())
        elif (given := given_labels(store, run.spec, split)).fully_labelled.all():
            continue
        told = answers.over(given, rows)
        for block in blocks(told.present):
            scores, known = run_scores(store, run, split, block), told[block]
            image, label = np.nonzero(known.present | known.unknown & calibration.predicted(scores))
            by_whom = [~known.present[image, label], given[block].present[image, label]]
            table = {
                "file_name": [dataset.file_names[row] for row in rows[block][image]],
                "class": np.array(dataset.classes)[label],
                "source": np.select(by_whom, ["model", "given"], "answer"),
                "probability": calibration.probabilities(scores)[image, label].round(4),
                "split": split,
            }
            tables.append(pd.DataFrame(table))
    return pd.concat(tables, ignore_index=True)


def _about(store: Store, run: Run) -> str:
    found = quality.quality(store, run)
    return f"{found.title}. {found.describe()}"
