"""The sweep's job, which trains `an` with growing shares of the positives hidden."""

from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from spml_core import metrics
from spml_core.arrays import Array, Floats, digest
from spml_core.bias.hiding import hide_at_random, hide_smallest
from spml_core.bias.pairs import make_pairs
from spml_core.datasets.dataset import Dataset
from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.labels import Labels
from spml_core.pipeline.runs.groups import Assignment, train_all
from spml_core.training.features import FeatureSplits
from spml_core.training.models import MODELS
from spml_core.training.state import RunState
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.runs import scoring_labels
from spml_core.workspace.specs import Method, Setup, identifying_setup
from spml_core.workspace.store import Address, Record, Store

METHOD = Method(loss="an")
THRESHOLDS = tuple(step / 20 for step in range(1, 20))
VERSION = 1  # of the hiding and the measuring; part of every point's key


class PointSpec(Struct, frozen=True, kw_only=True):
    """Everything that is needed to train one model of a sweep again."""

    study: Setup
    mechanism: str
    missing: float
    seed: int
    version: int = VERSION

    @property
    def key(self) -> str:
        return digest(asdict(self) | {"study": identifying_setup(self.study)})


class Point(Record, frozen=True, kw_only=True):
    """One trained model of a sweep. Its arrays come from `measure_classes`, on the test split."""

    kind = "sweep"
    noun = "sweep point"
    spec: PointSpec
    lr: float
    epoch: int
    val_map: float

    def sources(self) -> list[Address]:
        return [(FeatureSet.kind, self.spec.study.features)]


class Sweep(Task, frozen=True, kw_only=True, tag="sweep"):
    points: tuple[PointSpec, ...]
    scheduler: str | None = None

    def run(self, context: Context) -> None:
        store = context.store
        assignments = [
            Assignment(
                key=spec.key,
                method=METHOD,
                seed=spec.seed,
                legend={"run": f"{spec.missing:.0%} missing, seed {spec.seed}"},
                stored=store.usable(Point, spec.key) is not None,
                labels=partial(
                    recorded_labels, store.dataset, spec.mechanism, spec.missing, spec.seed
                ),
                val_labels=partial(scoring_labels, store, "val"),
                finish=partial(_store_point, store, spec),
                every_image=True,
            )
            for spec in self.points
        ]
        train_all(assignments, self.points[0].study, context, self.scheduler)


def _store_point(store: Store, spec: PointSpec, run: RunState, features: FeatureSplits) -> None:
    winner = run.winner()
    assert winner is not None
    epoch, val_map = int(np.argmax(winner.val_maps)) + 1, max(winner.val_maps)
    point = Point(key=spec.key, spec=spec, lr=winner.settings.lr, epoch=epoch, val_map=val_map)
    scores = MODELS[METHOD.model].score(winner.best, features.test)
    store.put(point, measure_classes(scoring_labels(store, "test"), scores, run.labels))


def recorded_labels(dataset: Dataset, mechanism: str, missing: float, seed: int) -> Labels:
    """Return the training positives that are not hidden. An image may lose all of its positives."""
    train, rng = dataset.splits.train, np.random.default_rng([seed, 4])
    present = dataset.labels.present[train]
    if mechanism == "random":
        kept = hide_at_random(present, missing, rng)
    else:
        kept = hide_smallest(present, missing, rng, _object_sizes(dataset)[train])
    return Labels.of(kept, fully_labelled=False)


def measure_classes(labels: Labels, logits: Floats, recorded: Labels) -> dict[str, Array]:
    """Measure a model by class. Counts that depend on the threshold have a row for each one."""
    risk = (1 + np.tanh(logits.astype(float) / 2)) / 2  # the sigmoid, without overflow
    counts = [
        ((predicted & labels.present).sum(axis=0), (predicted & labels.known).sum(axis=0))
        for predicted in (risk >= threshold for threshold in THRESHOLDS)
    ]
    hits, guesses = np.stack(counts, axis=1)
    return {
        "ap": 100 * metrics.average_precision(labels, logits),
        "auroc": metrics.auroc(labels, logits),
        "mean_risk": risk.mean(axis=0),
        "hits": hits,
        "predicted": guesses,
        "positives": labels.present.sum(axis=0),
        "recorded": recorded.present.sum(axis=0),
    }


def _object_sizes(dataset: Dataset) -> Floats:
    """Return each class's box area in each image: as a share, or in pixels if sizes are unknown."""
    pairs = make_pairs(dataset)
    unsized = (np.isnan(pairs.area_share) & ~np.isnan(pairs.area)).any()
    sizes = np.zeros(dataset.labels.present.shape, np.float32)
    sizes[pairs.image, pairs.label] = pairs.area if unsized else pairs.area_share
    return sizes
