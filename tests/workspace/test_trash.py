"""Removal takes what depends on a thing along, and restoring gives all of it back."""

import random

import pytest
from msgspec.structs import replace

from spml_core.bias.choice import NamingModel
from spml_core.errors import UserError
from spml_core.pipeline.labels.evidence import IN_USE, Fit
from spml_core.pipeline.runs.sweep_job import Point
from spml_core.workspace import trash
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.label_sets import LabelSet
from spml_core.workspace.runs import Run
from spml_core.workspace.store import kinds


@pytest.fixture
def store(filled):
    return filled.stores()["zipped"]


def records(store):
    return [record for kind in kinds().values() for record in store.all(kind)]


def files(filled):
    return {path for path in filled.home.glob("*/*/**/*") if path.is_file()}


def test_features_take_their_runs_and_sweeps_along(filled, store):
    before, kept = records(store), files(filled)
    imported, builtin = store.all(FeatureSet)
    runs = store.count(Run)
    removal = trash.remove(store, [imported])
    assert removal.counts == {"feature set": 1, "run": runs - 2, "sweep point": 3}
    assert [run.spec.study.features for run in store.all(Run)] == [builtin.key] * 2
    assert (store.all(FeatureSet), store.count(Point)) == ([builtin], 0)
    assert trash.removals(filled) == [removal]

    trash.restore(filled, removal)
    assert (records(store), files(filled), trash.removals(filled)) == (before, kept, [])
    with pytest.raises(UserError, match="zipped"):
        trash.restore(filled, removal)


def test_a_run_brings_back_what_it_needs(filled, store):
    run = next(run for run in store.all(Run) if run.spec.bias == "own")
    first = trash.remove(store, [run])
    trash.remove(store, [store.require(LabelSet, run.spec.label_set)])
    trash.remove(store, store.all(FeatureSet))
    trash.remove(store)
    trash.restore(filled, first)
    assert filled.stores()["zipped"].all(Run) == [run]
    assert [each.name for each in store.all(FeatureSet)] == ["imported"]
    assert store.get(LabelSet, run.spec.label_set).imported


def test_a_dataset_returns_under_a_new_name_where_its_own_is_taken(filled, store):
    before, removal = records(store), trash.remove(store)
    assert removal.whole and removal.counts["feature set"] == 2
    with pytest.raises(UserError, match="zipped"):
        store.put(before[0])
    other = filled.add("zipped", filled.stores()["pilot"].dataset)
    with pytest.raises(UserError, match="--as"):
        trash.restore(filled, removal)
    trash.restore(filled, removal, "older")
    assert records(filled.stores()["older"]) == before
    assert filled.stores()["zipped"] == other


def test_a_restored_fit_changes_places_with_a_newer_one(filled, store):
    old = store.require(Fit, IN_USE)
    removal = trash.remove(store, [old])
    new = store.put(replace(old, choice=NamingModel(9, 9, old.choice.frequencies)))
    for expected in (old, new):
        trash.restore(filled, removal)
        assert store.require(Fit, IN_USE) == expected


def test_work_on_removed_features_is_not_stored(store):
    run = store.all(Run)[0]
    trash.remove(store, store.all(FeatureSet))
    with pytest.raises(UserError, match="feature set"):
        store.put(run)
    assert not store.all(Run)


def test_emptying_frees_the_disk_but_spares_what_was_made_again(filled, store):
    again, gone = store.all(Run)[:2]
    arrays, before = store.arrays(again), files(filled)
    trash.remove(store, [again, gone])
    store.put(again, arrays)
    trash.empty(filled)
    assert [path.stem for path in before - files(filled)] == [f"run-{gone.key}"]
    trash.remove(store)
    trash.empty(filled)
    assert {path.parent for path in files(filled)} == {
        other.folder for other in filled.stores().values()
    }


@pytest.mark.parametrize("seed", range(3))
def test_any_removals_restored_in_any_order_give_everything_back(filled, store, seed):
    before, chance = records(store), random.Random(seed)
    for _ in range(6):
        trash.remove(store, chance.sample(left := records(store), min(2, len(left))))
    while waiting := trash.removals(filled):
        trash.restore(filled, chance.choice(waiting))
        now = records(store)
        assert {source for each in now for source in each.sources()} <= {e.address for e in now}
    assert records(store) == before
