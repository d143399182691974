import json
import re
import sqlite3
from contextlib import closing
from dataclasses import asdict, replace
from zipfile import ZipFile

import msgspec
import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from spml_core import Lab
from spml_core.datasets.notes import Note
from spml_core.errors import UserError
from spml_core.jobs.queue import Queue
from spml_core.workspace.runs import Run, run_scores
from spml_core.workspace.store import Record
from spml_core.workspace.workspace import Workspace
from tests import toy
from tests.support import FIXTURES, open_page, spml


def contents(workspace):
    """Everything in a workspace, as the product reads it."""
    queue, found = Queue(workspace, start_workers=False), {}
    for name, store in workspace.stores().items():
        labels = store.dataset.labels
        in_format_1 = {"labels": labels.present, "fully_labelled": labels.fully_labelled}
        in_format_1["warnings"] = store.dataset.warnings
        found[name] = {"dataset": asdict(store.dataset) | in_format_1}
        for kind in Record.__subclasses__():
            for record in store.all(kind):
                has_arrays = any(store.folder.glob(f"{kind.kind}-{record.key}.*"))
                arrays = store.arrays(record) if has_arrays else {}
                found[name][f"{kind.kind} {record.key}"] = {"record": record, "arrays": arrays}
    found["jobs"] = {job.id: [asdict(job), queue.task(job.id)] for job in queue.jobs()}
    found["mirror"] = workspace.setting("mirror")
    return json.loads(msgspec.json.encode(found, enc_hook=lambda array: array.tolist()))


def assert_holds(found, expected, where="workspace"):
    """A later version may add fields, but must lose and change nothing."""
    if isinstance(expected, dict):
        for key in expected:
            assert key in found, f"{where}: {key} is lost"
            assert_holds(found[key], expected[key], f"{where}/{key}")
    elif isinstance(expected, list) and expected and isinstance(expected[0], dict):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair, where)
    else:
        assert found == expected, where


def test_the_first_releases_workspace_opens_whole(home):
    """Never write this fixture again. A new format adds a fixture of its own."""
    with ZipFile(FIXTURES / "workspace-v1.zip") as archive:
        archive.extractall(home)
    assert open_page("results", dataset="old").query_params["study"]
    workspace = Workspace(home)
    assert_holds(contents(workspace), json.loads((home / "expected.json").read_text()))

    store = workspace.stores()["old"]
    labels = store.dataset.labels.present[store.dataset.splits.test]
    assert store.count(Run) == 21
    for run in store.all(Run):
        scores = run_scores(store, run, "test")[:, labels.any(0)]
        expected = 100 * average_precision_score(labels[:, labels.any(0)], scores)
        assert run.test_map == pytest.approx(expected, abs=0.01)
    assert "focal" in Lab().report(store.name)
    assert len(toy.train(workspace, store, biases=["own"])) == 1


def test_a_newer_workspace_is_refused_untouched(workspace):
    with closing(sqlite3.connect(workspace.database.path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in workspace.home.iterdir()}
    assert "schema 99" in spml("list", status=2).stderr
    assert {path: path.read_bytes() for path in workspace.home.iterdir()} == before


def test_a_dataset_comes_back_as_it_went_in(workspace):
    dataset = toy.add_toy(workspace, images=30, frequencies=np.arange(16.0)).dataset
    again = workspace.add("again", replace(dataset, notes=(Note("Möwe", "search"),))).dataset
    np.testing.assert_equal(asdict(again), asdict(dataset) | {"notes": (Note("Möwe", "search"),)})


def test_damage_is_named(workspace):
    store = toy.add_toy(workspace, images=30)
    store.file.write_bytes(store.file.read_bytes()[:500])
    assert str(store.file) in spml("show", "toy", status=2).stderr
    spml("remove", "toy")
    workspace.database.path.write_bytes(b"not a database" * 100)
    with pytest.raises(UserError, match=f"{re.escape(str(workspace.database.path))}.*SPML_HOME"):
        Workspace()
