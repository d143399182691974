"""The sweep job: trains `an` with more and more positives hidden, and stores each point."""

from collections.abc import Iterator

import numpy as np

from spml_core.errors import UserError
from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.studies.missing.multilabel import measure_classes, recorded_labels
from spml_core.studies.runs.slices import HEADS_IN_A_GROUP, train_groups
from spml_core.training.state import Features, Group, Head, Search, score
from spml_core.workspace.features import load_features
from spml_core.workspace.store import Store
from spml_core.workspace.sweeps import Point, PointSpec


class Sweep(Task, frozen=True, kw_only=True):
    points: tuple[PointSpec, ...]
    scheduler: str | None = None

    def run(self, context: Context) -> None:
        store = context.store
        todo = {spec.key: spec for spec in self.points if store.get(Point, spec.key) is None}
        if not todo:
            return
        features = load_features(store, self.points[0].study.features)
        legends = {
            spec.key: {"run": f"{spec.missing:.0%} missing, seed {spec.seed}"}
            for spec in self.points
        }
        groups = _groups(store, list(todo.values()))
        for search in train_groups(
            groups, features, todo=todo, legends=legends, context=context, scheduler=self.scheduler
        ):
            _store_point(store, todo[search.key], search, features)


def _groups(store: Store, specs: list[PointSpec]) -> Iterator[Group]:
    """Seed by seed, so that whole curves appear early. Images left without a label stay in."""
    dataset, protocol = store.dataset, specs[0].study.protocol
    rows = np.arange(len(dataset.splits.train))
    candidates = protocol.candidates(len(rows), {})
    size = max(1, HEADS_IN_A_GROUP // len(candidates))
    complete, val_labels = np.zeros(len(rows), bool), dataset.labels.present[dataset.splits.val]
    for seed in dict.fromkeys(spec.seed for spec in specs):
        members = [spec for spec in specs if spec.seed == seed]
        for start in range(0, len(members), size):
            searches = []
            for spec in members[start : start + size]:
                named = recorded_labels(dataset, spec.mechanism, spec.missing, seed)
                heads = [Head(candidate) for candidate in candidates]
                searches.append(Search(spec.key, named, complete, val_labels, heads))
            yield Group("an", protocol, seed, None, rows, searches)


def _store_point(store: Store, spec: PointSpec, search: Search, features: Features) -> None:
    winner = search.winner()
    if winner is None or winner.best is None:
        raise UserError("Training diverged at every learning rate. Check the features' values.")
    labels = store.dataset.labels.present[store.dataset.splits.test]
    point = Point(
        key=spec.key,
        spec=spec,
        lr=winner.candidate.lr,
        epoch=int(np.argmax(winner.val_maps)) + 1,
        val_map=max(winner.val_maps),
    )
    store.put(point, measure_classes(labels, score(winner.best, features.test), search.named))
