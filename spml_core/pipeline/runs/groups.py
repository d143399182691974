"""What every job that trains has in common: runs are formed into groups, and seen to their end."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Ints, digest
from spml_core.errors import UserError
from spml_core.jobs.context import Context
from spml_core.labels import Labels
from spml_core.pipeline.runs.slices import train_groups
from spml_core.plugins import Plugin
from spml_core.text import listed
from spml_core.training.features import FeatureSplits
from spml_core.training.state import CandidateState, RunGroup, RunState
from spml_core.workspace.features import FeatureSet, load_features
from spml_core.workspace.files import check_intact
from spml_core.workspace.region_sets import RegionSet, with_regions
from spml_core.workspace.specs import Method, Setup
from spml_core.workspace.store import Store


@dataclass(frozen=True, kw_only=True)
class Assignment:
    """One run of a job. Labels are built only when they are needed, which spares memory."""

    key: str
    method: Method
    seed: int
    legend: dict[str, str]  # beside its live curves: `run`, its title, and perhaps its `bias`
    stored: bool
    labels: Callable[[], Labels]
    val_labels: Callable[[], Labels]
    finish: Callable[[RunState, FeatureSplits], object]  # stores the result
    val_assumed: bool = False  # see RunState
    every_image: bool = False  # or else those without any known label are left out

    def rows(self) -> Ints:
        return np.flatnonzero(self.labels().known.any(axis=1) | self.every_image)


def train_all(
    assignments: Sequence[Assignment],
    setup: Setup,
    context: Context,
    scheduler: str | None,
    plugin: Plugin | None = None,
) -> None:
    todo = {each.key: each for each in assignments if not each.stored}
    if not todo:
        return
    features = _features(context.store, setup, [each.method for each in todo.values()])
    diverged = []
    for run in train_groups(
        _groups(list(todo.values()), setup, features.train.pooled.shape[1]),
        features,
        todo=todo,
        legends={each.key: each.legend for each in assignments},
        context=context,
        scheduler=scheduler,
        plugin=plugin,
    ):
        if run.winner():
            todo[run.key].finish(run, features)
        else:
            diverged.append(todo[run.key].legend["run"])
    if diverged:
        raise UserError(
            f"Training diverged at every learning rate for {listed(diverged)}. "
            "Try a smaller one, or check the loss for log(0). Any other runs are stored."
        )


def _features(store: Store, setup: Setup, methods: list[Method]) -> FeatureSplits:
    """No more than the models read, since a cluster is sent all of it."""
    check_intact(store.path(store.require(FeatureSet, setup.features)), thorough=True)
    if not any(method.traits.reads_regions for method in methods):
        return load_features(store, setup.features)
    if regions := store.get(RegionSet, setup.features):
        check_intact(store.path(regions), thorough=True)
    # A job's methods have the same descriptions.
    phrases = max((method.phrases(store.dataset.classes) for method in methods), key=len)
    return with_regions(store, setup.features, phrases)


def _groups(assignments: list[Assignment], setup: Setup, dimensions: int) -> Iterator[RunGroup]:
    """Seed by seed, to fill the table early. Own code comes first, to show its mistakes early."""
    alike = defaultdict(list)
    for each in sorted(assignments, key=lambda each: (each.seed, not each.method.source)):
        alike[each.seed, each.method, digest(each.rows())].append(each)
    for (seed, method, _), members in alike.items():
        model, rows = method.traits, members[0].rows()
        shape = len(rows), dimensions, members[0].val_labels().present.shape[1]
        candidates = model.candidates(setup.protocol, shape, dict(method.search))
        size = model.runs_together(candidates)
        for start in range(0, len(members), size):
            runs = [
                RunState(
                    each.key,
                    each.labels(),
                    each.val_labels(),
                    [*map(CandidateState, candidates)],
                    each.val_assumed,
                )
                for each in members[start : start + size]
            ]
            yield RunGroup(method.model, method.loss, setup.protocol, seed, method.k, rows, runs)
