"""The sweep job: trains `an` with more and more positives hidden, and stores each point."""

from functools import partial

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from spml_core.arrays import digest
from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.pipeline.runs.groups import Assignment, train_all
from spml_core.studies.missing.multilabel import measure_classes, recorded_labels
from spml_core.training.features import FeatureSplits
from spml_core.training.models import MODELS
from spml_core.training.state import RunState
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.runs import scoring_labels
from spml_core.workspace.specs import Method, Setup, identifying_setup
from spml_core.workspace.store import Address, Record, Store

METHOD = Method(loss="an")
VERSION = 1  # of the hiding and the measuring; part of every point's key


class PointSpec(Struct, frozen=True, kw_only=True):
    """All that is needed to train `an` again with a share of the positives hidden."""

    study: Setup
    mechanism: str
    missing: float
    seed: int
    version: int = VERSION

    @property
    def key(self) -> str:
        return digest(asdict(self) | {"study": identifying_setup(self.study)})


class Point(Record, frozen=True, kw_only=True):
    """Its arrays are those of `measure_classes`, on the test split."""

    kind = "sweep"
    noun = "sweep point"
    spec: PointSpec
    lr: float
    epoch: int
    val_map: float

    def sources(self) -> list[Address]:
        return [(FeatureSet.kind, self.spec.study.features)]


class Sweep(Task, frozen=True, kw_only=True):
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
