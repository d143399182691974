"""Which run is a dataset's current model: the one that tags, asks questions and is retrained.

The choices form a log that outlasts the dataset's versions. The current model is the newest choice
whose run is stored, so removing a run returns to the model before it, and restoring undoes that.
"""

import shlex
import time

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.errors import UserError
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.runs import Run, by_identity
from spml_core.workspace.store import Address, Record, Store


class Choice(Record, frozen=True, kw_only=True):
    """A run, whose key this is, became the current model."""

    kind, lasting = "choice", True

    time: float
    automatic: bool = False  # the user had neither retrained nor chosen, so `rank_runs` decided


class Tags(Record, frozen=True, kw_only=True):
    """The tags that a run, whose key this is, gave its unseen photographs when it was new.

    Arrays: the ids of the `photos` and `classes`, and the `tags` as packed bits.
    """

    kind, lasting = "tags", True

    def sources(self) -> list[Address]:
        return [(Run.kind, self.key)]


class Targets(Record, frozen=True, kw_only=True):
    """The precision and the recall that the user wants, as pairs of a class's id and a value."""

    kind, lasting = "targets", True

    key: str = "in-use"
    precision: tuple[tuple[int, float], ...] = ()
    recall: tuple[tuple[int, float], ...] = ()

    def by_class(self, ids: Ints) -> Floats:
        """Return the (2, classes) precision and recall for these classes, or NaN."""
        wanted = dict(self.precision), dict(self.recall)
        return np.array([[each.get(id, np.nan) for id in ids.tolist()] for each in wanted])


def targets_of(store: Store) -> Targets:
    return store.get(Targets, Targets().key) or Targets()


class ModelRemoved(UserError):
    """Every run that the user made the current model has been removed."""


def choose(store: Store, key: str) -> None:
    """Make a stored run the current model."""
    store.put(Choice(key=key, time=time.time()))


def current_choice(store: Store) -> Choice | None:
    """Return the choice that is in force, or None if no stored run can tag.

    For a dataset that has runs but no choice, a first one is made now, and it then stays.
    """
    choices, stored = store.all(Choice), {run.key for run in store.all(Run, any_version=True)}
    made = [choice for choice in reversed(choices) if not choice.automatic]
    for choice in made + [choice for choice in choices if choice.automatic]:
        if choice.key in stored:
            return choice
    if not (runs := rank_runs(store)):
        return None
    if made:
        raise ModelRemoved(
            f"The current model of {store.name!r} was removed. Restore it from the trash, choose "
            "another run, or train a new model.",
            command=f"`spml choose-model {shlex.quote(store.name)}`",
        )
    # A run that was trained on answers comes from a team's loop, whose model it is.
    choice = Choice(key=runs[0].key, time=time.time(), automatic=not runs[0].spec.study.answers)
    if choice.automatic and _is_training(store):
        return choice  # for now, since a better run of the same table may be on its way
    for run in _earlier_rounds(runs):
        store.cache(Choice(key=run.key, time=choice.time))
    return store.cache(choice)


def rank_runs(store: Store) -> list[Run]:
    """Return the runs that can be the current model, the best default first.

    That is the best of the runs with the same data, answers and validation mode as the newest run.
    Runs on imported features come last, because they cannot read new photographs.
    """
    runs = [r for r in store.all(Run, any_version=True) if r.weights and not r.spec.study.checked]
    features = store.all(FeatureSet, any_version=True)
    imported = {record.key for record in features if not record.backbone}
    versions = {r.key: each.version for each in store.versions() for r in each.all(Run)}
    groups = [(versions.get(r.key), r.spec.study.answers, r.spec.study.validation) for r in runs]
    newest = {group: place for place, group in enumerate(groups)}
    ages = {run.key: -newest[group] for run, group in zip(runs, groups, strict=True)}

    def rank(run: Run) -> tuple[bool, int, bool, tuple[float, ...], float]:
        spec = run.spec
        # Single positives reward a run for sharing their bias, and differ from one bias to the
        # next. Their mAP therefore decides only between runs that had equally good labels.
        labels = (-spec.kept_share, spec.bias != "uniform") * (spec.study.validation == "single")
        unusable, untrained = spec.study.features in imported, not spec.method.traits.learns
        return unusable, ages[run.key], untrained, labels, -(run.val_map or 0)

    return sorted(runs, key=rank)


def _earlier_rounds(runs: list[Run]) -> list[Run]:
    """The runs that differ from the first one only in having seen fewer answers, oldest first."""

    def sheets(run: Run) -> int:
        return run.spec.study.answers.sheets if run.spec.study.answers else 0

    recipe = runs[0].spec.without_answers().identity
    earlier = by_identity(run for run in runs if sheets(run) < sheets(runs[0])).values()
    return sorted((r for r in earlier if r.spec.without_answers().identity == recipe), key=sheets)


def _is_training(store: Store) -> bool:
    query = "SELECT 1 FROM jobs WHERE store = ? AND kind = 'train' AND state IN (?, ?)"
    return bool(store.database.read(query, store.id, "queued", "running"))
