import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spml_core.errors import UserError
from spml_core.labels import Labels
from spml_core.pipeline.runs import scoring
from spml_core.tagging import review
from spml_core.workspace.runs import Run, run_scores, training_labels


def scored(weights, features, named, complete):
    labels = Labels.of(named[:, None] == np.arange(len(weights)), complete)
    return lambda block: features[block] @ weights[:, :-1].T + weights[:, -1], labels


@given(st.integers(0, 99), st.integers(1, 30), st.integers(1, 150), st.integers(1, 60))
def test_blocks_give_what_sorting_everything_gives(seed, images, length, at_once):
    rng = np.random.default_rng(seed)
    features = rng.integers(-2, 3, (images, 2)).astype(np.float32)  # whole numbers, for ties
    weights = rng.integers(-2, 3, (4, 3)).astype(np.float32)
    named, complete = rng.integers(-1, 4, images), rng.random(images) < 0.3
    expected = sorted(
        (-(features[image] @ weights[label, :2] + weights[label, 2]), image, label)
        for image in range(images)
        for label in range(4)
        if not complete[image] and label != named[image]
    )
    with patch("spml_core.training.features.BLOCK", at_once):
        image, label, logit = scoring.likeliest_unknown(
            *scored(weights, features, named, complete), length
        )
    assert list(zip(-logit, image, label, strict=True)) == expected[:length]


def test_memory_stays_small_with_100_000_images_and_1200_classes():
    rng = np.random.default_rng(0)
    features, weights = rng.random((100_000, 4), np.float32), rng.random((1200, 5), np.float32)
    named, complete = rng.integers(1200, size=100_000), np.zeros(100_000, bool)
    given = scored(weights, features, named, complete)
    tracemalloc.start()
    image, _, _ = scoring.likeliest_unknown(*given, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(image) == 1000
    assert peak < 150e6  # the scores alone would take 480 MB


@pytest.mark.parametrize(("bias", "share"), [("size", 0), ("uniform", 0.25), ("none", 0.25)])
def test_the_list_holds_the_unknown_labels_and_its_precision_is_theirs(store, bias, share):
    run = review.find_run(store, bias=bias, full_fraction=share, seed=1)
    unknown = training_labels(store, run.spec).unknown
    truth = store.dataset.labels.present[store.dataset.splits.train][unknown]
    ranked = truth[np.argsort(-run_scores(store, run, "train")[unknown], kind="stable")]
    found = review.review(store, run, review.LONGEST)
    assert (len(found.table), found.unknown, found.missing) == (len(truth), len(truth), truth.sum())
    curve = found.precision().set_index("length")
    assert curve["precision"].tolist() == [ranked[:length].mean() for length in curve.index]
    assert curve["recall"].iloc[-1] == 1 and curve.loc[100, "precision"] > truth.mean()
    for line in found.table.head(30).to_dict("records"):
        row, label = (
            store.dataset.find(line["file_name"]),
            store.dataset.classes.index(line["class"]),
        )
        assert store.dataset.labels.present[row, label] == line["present"]
        assert store.dataset.image_ids[row] == line["image_id"] and line["named"] != line["class"]


def test_a_run_with_every_label_has_no_list(store):
    ceiling = next(run for run in store.all(Run) if run.spec.bias == "full")
    with pytest.raises(UserError, match="every label"):
        review.review(store, ceiling)
    with pytest.raises(UserError, match=r"bias full.*spml results scenes"):
        review.find_run(store, bias="full")
