"""The training job: forms groups, and stores each run as it finishes."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from spml_core.arrays import Ints, digest
from spml_core.errors import UserError
from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.plugins import Plugin, all_losses
from spml_core.studies.runs.slices import HEADS_IN_A_GROUP, train_groups
from spml_core.studies.runs.storing import store_run
from spml_core.text import listed
from spml_core.training.state import Group, Head, Search
from spml_core.workspace.features import load_features
from spml_core.workspace.runs import Run, RunSpec, observed_labels, single_positives
from spml_core.workspace.store import Store


class Train(Task, frozen=True, kw_only=True):
    runs: tuple[RunSpec, ...]
    plugin: Plugin | None = None
    scheduler: str | None = None

    def run(self, context: Context) -> None:
        store = context.store
        todo = {spec.key: spec for spec in self.runs if store.get(Run, spec.key) is None}
        if not todo:
            return
        features = load_features(store, self.runs[0].study.features)
        losses, diverged = all_losses(self.plugin), []
        for search in train_groups(
            _groups(store, list(todo.values())),
            features,
            todo=todo,
            legends={spec.key: {"run": _title(spec), "bias": spec.bias} for spec in self.runs},
            context=context,
            scheduler=self.scheduler,
            plugin=self.plugin,
        ):
            spec = todo[search.key]
            if search.winner():
                store_run(store, spec, search, features, losses[spec.method.loss].threshold)
            else:
                diverged.append(_title(spec))
        if diverged:
            raise UserError(
                f"Training diverged at every learning rate for {listed(diverged)}. "
                "Try a smaller one, or check the loss for log(0). Any other runs are stored."
            )


def _groups(store: Store, specs: list[RunSpec]) -> Iterator[Group]:
    """Seed by seed, so that the whole table fills early. Labels are built only when needed."""
    alike = defaultdict(list)
    for spec in sorted(specs, key=lambda spec: spec.seed):
        alike[spec.seed, spec.method, digest(_rows(store, spec))].append(spec)
    for members in alike.values():
        first, rows = members[0], _rows(store, members[0])
        protocol, method = first.study.protocol, first.method
        candidates = protocol.candidates(len(rows), dict(method.search))
        heads_together = len(candidates) // max(len(protocol.batch_sizes), 1)
        size = max(1, HEADS_IN_A_GROUP // heads_together)
        val_labels = store.dataset.labels.present[store.dataset.splits.val]
        for start in range(0, len(members), size):
            searches = []
            for spec in members[start : start + size]:
                if spec.study.validation == "single":
                    val_labels = single_positives(store, spec, "val")
                heads = [Head(candidate) for candidate in candidates]
                searches.append(Search(spec.key, *observed_labels(store, spec), val_labels, heads))
            yield Group(method.loss, protocol, first.seed, method.k, rows, searches)


def _rows(store: Store, spec: RunSpec) -> Ints:
    """Training images without any label are left out."""
    return np.flatnonzero(observed_labels(store, spec)[0].any(axis=1))


def _title(spec: RunSpec) -> str:
    share = f" + {spec.full_fraction:.1%} full" if spec.full_fraction else ""
    return f"{spec.method.loss} on {spec.bias}{share}, seed {spec.seed}"
