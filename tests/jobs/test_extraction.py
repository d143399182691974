from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from spml_core.datasets.demo import draw_scene, make_demo
from spml_core.errors import UserError
from spml_core.jobs.queue import Queue
from spml_core.jobs.waiting import wait
from spml_core.studies.features import job as extract
from spml_core.studies.features.feature_sets import plan_extraction, stored_features
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.runs import Run
from tests import toy
from tests.support import spml


@pytest.fixture
def store(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(extract, "SHARD", 8)
    demo = make_demo(images=24)
    paths = tuple(str(tmp_path / f"{row}.png") for row in range(24))
    for row, path in enumerate(paths):
        draw_scene(demo, row).resize((64, 48)).save(path)
    return workspace.add("photos", replace(demo, photos=paths, synthetic=False))


@pytest.fixture
def queue(workspace):
    return Queue(workspace, start_workers=False)


def extracted(store, queue):
    plan = plan_extraction(store, "builtin", None)
    if job := plan.queue(queue):
        wait(queue, job)
    return SimpleNamespace(**store.arrays(store.require(FeatureSet, plan.key)))


def test_an_unreadable_photograph_stops_it_and_it_resumes(store, queue, monkeypatch):
    broken = Path(store.dataset.photos[20])
    content = broken.read_bytes()
    broken.write_bytes(b"not a picture")
    training = toy.plan(store, features="builtin").queue(queue)
    with pytest.raises(UserError, match=r"20\.png"):
        wait(queue, training)
    assert "20.png" in queue.job(training.id).error
    assert not stored_features(store)

    broken.write_bytes(content)
    shards, run_shard = [], extract.extract_shard
    monkeypatch.setattr(
        extract,
        "extract_shard",
        lambda shard, *rest: shards.append(shard) or run_shard(shard, *rest),
    )
    wait(queue, queue.retry(training.id))
    assert [list(shard.rows) for shard in shards] == [list(range(16, 24))]
    assert len(store.all(Run)) == 1
    assert not list(store.folder.glob("shards-*"))


def test_features_are_made_once_and_again_for_an_edited_photograph(store, queue):
    first = extracted(store, queue)
    assert plan_extraction(store, "builtin", None).extraction is None
    rows = store.dataset.splits.train
    Path(store.dataset.photos[rows[0]]).write_bytes(
        Path(store.dataset.photos[rows[1]]).read_bytes()
    )
    second = extracted(store, queue)
    np.testing.assert_allclose(second.train[0], first.train[1], atol=1e-5)
    np.testing.assert_allclose(second.train[1:], first.train[1:], atol=1e-5)


def test_missing_photographs_are_refused_before_any_job(store, queue):
    Path(store.dataset.photos[3]).unlink()
    assert "1 of 24 photographs cannot be found" in spml("features", "photos", status=2).stderr
    assert not queue.jobs()


def test_an_import_needs_its_row_order(store, tmp_path):
    x = np.random.default_rng(0).normal(size=(24, 5)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    command = ["features", "photos", "--from-npy", tmp_path / "x.npy"]
    assert "--row-order" in spml(*command, status=2).stderr
    spml(*command, "--row-order", "file")
    stored = SimpleNamespace(**store.arrays(stored_features(store)["x"]))
    np.testing.assert_array_equal(stored.test, x[store.dataset.splits.test])
