"""What every model owes to runs, jobs, tables and exports."""

import doctest
import io
import pickle

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from spml_core import Lab, metrics
from spml_core.pipeline.runs.records import studies
from spml_core.training import protocols
from spml_core.training.models import MODELS, linear, regions
from spml_core.training.models.model import Model
from spml_core.workspace.features import FeatureSet, load_features
from spml_core.workspace.runs import Run, run_scores
from tests import toy
from tests.support import code_blocks


@pytest.fixture(params=[*MODELS, "documented"])
def model(request, monkeypatch):
    if request.param == "documented":
        scope = {}
        exec(code_blocks("architecture", "python")[0], scope)
        (new,) = (kind for kind in Model.__subclasses__() if kind in scope.values())
        monkeypatch.setitem(MODELS, "documented", new())
    return request.param


def test_the_contract(workspace, model):
    lab, store = Lab(), toy.add_regions(toy.add_toy(workspace))
    settings = {"models": model, "losses": "an", "biases": "size", "seeds": 0}
    run = store.require(Run, lab.train("toy", **settings)["key"].item())
    truth = store.dataset.labels.present[store.dataset.splits.test]
    scores = lab.scores("toy", run.key)[list(store.dataset.classes)].to_numpy()
    expected = average_precision_score(truth[:, truth.any(0)], scores[:, truth.any(0)])
    assert run.test_map == pytest.approx(100 * expected, abs=1e-3)
    assert expected > truth.mean() + 0.2
    assert lab.table("toy").loc[run.spec.method.name, "size"] == run.test_map
    np.testing.assert_allclose(
        run_scores(store, run, "test", np.array([7, 2])), scores[[7, 2]], atol=1e-4
    )
    assert np.load(io.BytesIO(lab.weights("toy", run.key)))["classes"].tolist() == [
        *store.dataset.classes
    ]
    assert not toy.plan_like_lab("toy", **settings).todo()

    other = toy.add_regions(toy.add_toy(workspace, "other"))
    assert lab.train("other", **settings)["test_map"].item() == run.test_map
    assert other.get(Run, run.key)


def test_features_with_runs_at_the_fixed_rates_keep_them_and_others_follow_the_width(workspace):
    def rates(store, **settings):
        (run,) = toy.train(workspace, store, **{"learning_rates": ()} | settings)
        return [candidate.lr for candidate in run.candidates]

    fixed = [1e-4, 3e-4, 1e-3, 3e-3]
    old, new = toy.add_toy(workspace, "old"), toy.add_toy(workspace, "new")
    assert rates(old, learning_rates=fixed) == rates(old) == rates(old, seeds=[1]) == fixed
    assert (old.count(Run), list(studies(old))) == (2, ["generated, fast, 3 epochs"])

    assert rates(new) == [3e-4, 2e-3, 1e-2, 6e-2]  # for 24 dimensions
    assert rates(new, learning_rates=fixed) == fixed != rates(new, seeds=[1])
    assert {title: len(runs) for title, runs in studies(new).items()} == {
        "generated, fast, 3 epochs": 2,
        "generated, fast, lr 0.0001/0.0003/0.001/0.003, 3 epochs": 1,
    }


def test_stored_features_read_like_arrays_and_travel_as_arrays(workspace):
    store = toy.add_toy(workspace)
    rows = load_features(store, "generated").val.pooled
    with np.load(path := store.path(store.require(FeatureSet, "generated"))) as file:
        whole = file["val"]
    for images in (slice(None), slice(5, 9), slice(0, 0), np.array([9, 3, 4, 5, 0, 0])):
        np.testing.assert_array_equal(rows[images], whole[images])
    sent = pickle.dumps(rows)
    path.unlink()
    np.testing.assert_array_equal(pickle.loads(sent), whole)


@pytest.mark.parametrize("module", [linear, regions, protocols, metrics])
def test_the_examples_in_docstrings(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed
