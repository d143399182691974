"""The models that see regions and read names, on generated regions."""

import io
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_softmax
from sklearn.metrics import average_precision_score

from spml_core import Lab, UserError
from spml_core.datasets.demo import make_demo
from spml_core.labels import Labels
from spml_core.pipeline.runs import groups
from spml_core.readers.reading import read_dataset
from spml_core.training.calibration import fit_platt
from spml_core.training.losses import LOSSES
from spml_core.training.protocols import PROTOCOLS, Candidate
from spml_core.training.state import CandidateState, RunGroup
from spml_core.training.two_stage import region_layer
from spml_core.training.two_stage.guesses import class_shares, guess_labels, judge_names, usual_k
from spml_core.workspace import checkpoints
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.region_sets import PhraseSet, RegionSet, with_regions
from spml_core.workspace.runs import Run, run_scores
from tests import toy
from tests.release.surface import command

ONE = {"losses": "an", "biases": "size", "seeds": 0}


@pytest.fixture
def store(workspace):
    return toy.add_regions(toy.add_toy(workspace, images=500))


def train(model, **settings):
    return Lab().train("toy", models=model, **ONE | settings).iloc[0]


def test_an_epoch_is_the_recipe_in_plain_torch():
    random = np.random.default_rng(0)
    regions = (random.normal(size=(40, 5, 6)) + 2).astype(np.float16)
    labels, ignored = Labels.of(random.random((40, 3)) < 0.3, False), random.random((40, 3)) < 0.2
    group = RunGroup("regions", "an", PROTOCOLS["fast"], 7, None, np.arange(40), [])
    state = region_layer.first_state(labels, 6, LOSSES["an"], 7)
    centred = region_layer.Centred(regions, group.rows, lambda: None)

    x = torch.tensor(regions).float()
    x = torch.nn.functional.normalize(x - x.mean((0, 1)), dim=-1) * 6**0.5
    layer = torch.nn.Linear(6, 3)
    layer.weight.data.zero_(), layer.bias.data.fill_(-4)
    adam = torch.optim.Adam(layer.parameters(), 0.05)
    for epoch in (1, 2):
        how = {"group": group, "loss": LOSSES["an"], "settings": Candidate(0.05, 10, {})}
        region_layer.train_epoch(state, centred, labels, ignored, **how, epoch=epoch)
        for rows in np.random.default_rng([7, 0, epoch]).permutation(40).reshape(4, 10):
            adam.zero_grad()
            torch.nn.functional.binary_cross_entropy_with_logits(
                layer(x[rows]).exp().mean(1).log(),
                torch.tensor(labels.present[rows]).float(),
                torch.tensor(~ignored[rows]).float(),
            ).backward()
            adam.step()
    expected = layer(x).amax(1).detach()
    np.testing.assert_allclose(centred.scores(state["adam"][0]), expected, atol=1e-4)


def test_the_second_stage_takes_half_of_n_and_ignores_up_to_one_and_a_half():
    named = np.zeros((20, 2), bool)
    named[0] = True
    scores = -np.arange(20.0)[:, None].repeat(2, axis=1)
    shares, named_well = np.array([0.2, 0.2]), np.array([True, False])
    present, ignored = guess_labels(Labels.of(named, False), scores, shares, named_well)
    assert [np.flatnonzero(column).tolist() for column in present.T] == [[1, 2], []]
    assert [np.flatnonzero(column).tolist() for column in ignored.T] == [[3, 4, 5, 6], [1, 2, 3, 4]]


@given(st.integers(0, 999), st.floats(0, 1))
def test_a_known_label_is_never_guessed_or_ignored(seed, share):
    random = np.random.default_rng(seed)
    states = random.integers(3, size=(15, 4))
    labels = Labels(states == 0, states == 1)
    present, ignored = guess_labels(
        labels, random.random((15, 4)), np.full(4, share), states[0] > 0
    )
    assert not ((present | ignored) & labels.known).any()
    assert not (present & ignored).any()


def test_without_full_labels_the_unnamed_positives_are_spread_over_the_classes():
    named = Labels.of(np.eye(10, dtype=bool)[[0, 0, 0, 1]], False)
    assert class_shares(named, named, None).sum() == pytest.approx(1.778, abs=1e-3)
    np.testing.assert_allclose(class_shares(named, named, 3)[:3], [0.95, 0.45, 0.2])
    np.testing.assert_allclose(class_shares(named, named, 2)[:3], [0.85, 0.35, 0.1])


@pytest.mark.parametrize("classes", [2, 6, 10, 20, 40, 80])
def test_the_guessed_k_is_near_that_of_cocos_commonest_classes(real_data, classes):
    coco = read_dataset(real_data / "coco-sample/annotations/instances_train.json").labels.present
    counts = coco[:, np.argsort(-coco.sum(axis=0))[:classes]].sum(axis=1)
    assert usual_k(classes) == pytest.approx(counts[counts > 0].mean(), abs=0.2)


def test_a_class_that_is_never_named_follows_the_majority():
    present, shares = np.array([[1, 1, 1, 0]], bool), np.full(4, 0.1)
    assert judge_names(np.array([[2, 2, 0.9, -9]]), present, shares)[1].tolist() == [1, 1, 0, 1]
    assert judge_names(np.array([[2, 0, 0.9, 9]]), present, shares)[1].tolist() == [1, 0, 0, 0]


def test_platt_scaling_finds_the_true_slopes_and_offsets():
    random = np.random.default_rng(0)
    scores, slopes, offsets = random.normal(size=(8000, 3)), [1, 2, 3], [0, -2, -4]
    truth = random.random(scores.shape) < expit(scores * slopes + offsets)
    labels = Labels.of(truth).only(random.random(8000) < 0.8)
    np.testing.assert_allclose(fit_platt(scores, labels), [slopes, offsets], atol=0.25)


def test_regions_beat_pooling_and_names_stand_beside_them(store):
    runs = Lab().train("toy", models="linear,regions,regions-names", **ONE)
    assert runs["model"].tolist() == ["linear", "regions", "regions-names"]
    table = Lab().table("toy")["size"]
    assert table["an"] + 10 < table["regions an"] < table["regions-names an"]

    features = with_regions(store, "generated", store.dataset.classes)
    whole, regions = features.test.pooled[:], features.test.regions[:].astype(np.float32)
    whole, regions = (
        log_softmax(x @ features.names.T / np.linalg.norm(x, axis=-1, keepdims=True), axis=-1)
        for x in (whole, regions)
    )
    alone = run_scores(
        store, store.require(Run, Lab().find_run("toy", "names alone", "size")), "test"
    )
    for scores, expected in zip(alone.T, (regions.max(axis=1) + whole).T, strict=True):
        assert np.corrcoef(scores, expected)[0, 1] > 0.9999


def test_with_nothing_to_count_on_the_probabilities_add_up_to_the_guessed_k(store):
    run = train("regions-names", validation="single")
    scores = Lab().scores("toy", run["key"])[list(store.dataset.classes)].to_numpy()
    assert expit(scores).sum(axis=1).mean() == pytest.approx(16**0.25, abs=0.2)


@pytest.mark.parametrize("how", [{}, {"validation": "single", "k": 3}], ids=["full", "single"])
def test_scores_are_probabilities_and_follow_from_the_exported_weights(store, how):
    run = train("regions-names", **how)
    scores = Lab().scores("toy", run["key"])[list(store.dataset.classes)].to_numpy()
    truth = store.dataset.labels.present[store.dataset.splits.test]
    assert expit(scores).mean() == pytest.approx(truth.mean(), abs=0.03)
    assert run["test_map"] > 80

    saved, test = (
        np.load(io.BytesIO(Lab().weights("toy", run["key"]))),
        with_regions(store, "generated").test,
    )
    regions = test.regions[:].astype(np.float32)

    def unit(x):
        return x / np.linalg.norm(x, axis=-1, keepdims=True)

    def t(x):
        return log_softmax(unit(x) @ saved["text"].T, axis=-1)

    layer = 24**0.5 * unit(regions - saved["centre"]) @ saved["weight"].T + saved["bias"]
    names = t(regions).max(axis=1) + t(test.pooled[:])
    np.testing.assert_allclose(scores, layer.max(axis=1) + saved["name_weight"] * names, atol=1e-3)


def test_shuffled_names_are_not_trusted_and_do_no_harm(store, tmp_path):
    classes = store.dataset.classes
    shuffled = train("regions-names", names=dict(zip(classes, np.roll(classes, 5), strict=True)))
    assert shuffled["test_map"] == pytest.approx(train("regions")["test_map"], abs=1)

    (tmp_path / "names.csv").write_text("Class;Description\nPerson;tree\ntree;person\ncar;\n")
    line = "train toy --model regions-names --loss an --bias size --seeds 0 --foreground --json"
    (swapped,) = command(f"{line} --names {tmp_path / 'names.csv'}")["json"]
    trust = Lab().name_trust("toy", swapped["key"]).set_index("class")
    assert trust.loc[["person", "tree", "car"], "read_as"].tolist() == ["tree", "person", "car"]
    assert trust.loc[["person", "tree", "car"], "trusted"].tolist() == [False, False, True]
    assert trust.loc[["person", "tree"], "weight"].tolist() == [0, 0]
    assert swapped["key"] not in (shuffled["key"], train("regions-names")["key"])
    same = toy.plan_like_lab("toy", models="regions-names", names={"car": "car"}, **ONE)
    assert not same.todo()


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_trains_them(store, loss):
    parameters = {name: values[:1] for name, values in LOSSES[loss].search.items()}
    run = train("regions", losses=loss, parameters=parameters, epochs=7, full_fractions=0.1)
    assert run["test_map"] > 45  # chance is under 20
    assert run["threshold"] == 0.5


def test_a_dataset_of_positives_alone(workspace):
    full = toy.add_regions(toy.add_toy(workspace, "full", images=500))
    truth, random = make_demo(images=500).labels.present, np.random.default_rng(0)
    one = np.eye(truth.shape[1], dtype=bool)[(random.random(truth.shape) * truth).argmax(axis=1)]
    store = workspace.add("toy", replace(full.dataset, labels=Labels.of(one, False)))
    for record in [*full.all(FeatureSet), *full.all(RegionSet), *full.all(PhraseSet)]:
        store.put(record, full.arrays(record))
    scores = run_scores(
        store, store.require(Run, train("regions-names", biases=None)["key"]), "test"
    )
    test = truth[store.dataset.splits.test]
    assert average_precision_score(test[:, test.any(0)], scores[:, test.any(0)]) > 0.8


def test_pausing_after_every_epoch_changes_nothing(workspace, store, monkeypatch):
    settings = {"losses": "role", "epochs": 3, "learning_rates": [0.01, 0.03]}
    straight = train("regions-names", **settings)
    other = toy.add_regions(toy.add_toy(workspace, "other", images=500))
    monkeypatch.setattr(groups, "SLICE_SECONDS", 0)
    save = checkpoints.save_checkpoint

    def through_the_disk(store, run):
        save(store, run)
        run.candidates = [CandidateState(each.settings) for each in run.candidates]
        checkpoints.restore_checkpoint(store, run)

    monkeypatch.setattr(checkpoints, "save_checkpoint", through_the_disk)
    paused = Lab().train(other.name, models="regions-names", **ONE | settings).iloc[0]
    assert paused.equals(straight)


def test_a_heat_map_is_hottest_where_the_class_is(store):
    run, dataset = train("regions-names")["key"], store.dataset
    hits = []
    for row in dataset.splits.test[:20]:
        for place, column in enumerate(np.flatnonzero(dataset.labels.present[row])):
            heat = Lab().heat_map("toy", run, dataset.image_ids[row], dataset.classes[column])
            assert heat.shape == (2, 4)
            hits.append(heat.argmax() == place)
    assert np.mean(hits) > 0.9
    with pytest.raises(UserError, match="regions-names"):
        Lab().heat_map("toy", train("linear")["key"], "1", "car")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"models": "regions", "protocol": "paper"}, "--protocol"),
        ({"models": "regions", "features": "generated"}, "--features"),
        ({"models": "regions-names"}, "siglip-base"),
        ({"models": "regions-names", "names": {"bicycel": "bike"}}, "'bicycle'"),
        ({"models": "regions", "names": {"bicycle": "bike"}}, "--model regions-names"),
    ],
)
def test_refusals(workspace, settings, cause):
    toy.add_toy(workspace)
    with pytest.raises(UserError, match=cause):
        toy.plan_like_lab("toy", **settings)
