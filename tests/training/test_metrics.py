import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from spml_core import metrics
from spml_core.labels import Labels


@st.composite
def problems(draw):
    """Labels, and three models' scores with few enough levels to tie often."""
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    shape = draw(st.integers(2, 40)), draw(st.integers(1, 4))
    labels = random.random(shape) < draw(st.sampled_from([0.05, 0.4, 0.95]))
    labels[0, 0] = True
    levels = draw(st.sampled_from([1, 3, 1000]))
    return labels, (random.integers(levels, size=(3, *shape)) - 1).astype(np.float32)


def by_class(oracle, labels, scores, defined):
    return [
        oracle(truth, score) if defined(truth) else np.nan
        for truth, score in zip(labels.T, scores.T, strict=True)
    ]


@given(problems())
def test_average_precision_is_scikit_learns(problem):
    labels, scores = problem
    expected = [by_class(sklearn.average_precision_score, labels, s, np.any) for s in scores]
    np.testing.assert_allclose(metrics.average_precision(Labels.of(labels), scores), expected)
    np.testing.assert_allclose(
        metrics.mean_average_precision(Labels.of(labels), scores),
        100 * np.nanmean(expected, axis=1),
    )


@given(problems())
def test_auroc_is_scikit_learns(problem):
    labels, scores = problem
    expected = by_class(sklearn.roc_auc_score, labels, scores[0], lambda y: 0 < y.mean() < 1)
    np.testing.assert_allclose(metrics.auroc(Labels.of(labels), scores)[0], expected, atol=1e-12)


@given(problems())
def test_resampled_map_equals_map_on_the_resample(problem):
    labels, scores = problem
    counts = np.random.default_rng(0).poisson(1, (len(labels), 2))
    counts[0] += 1
    resamples = [np.repeat(np.arange(len(labels)), column) for column in counts.T]
    expected = [
        100 * np.nanmean(by_class(sklearn.average_precision_score, labels[r], scores[0][r], np.any))
        for r in resamples
    ]
    got = metrics.resampled_map(Labels.of(labels), scores[0], counts.astype(float))
    np.testing.assert_allclose(got, expected)


def test_precision_and_recall_pool_all_labels():
    labels, predicted = np.random.default_rng(0).random((2, 50, 4)) < 0.3
    expected = sklearn.precision_recall_fscore_support(labels, predicted, average="micro")[:2]
    assert metrics.precision_and_recall(Labels.of(labels), predicted) == pytest.approx(expected)
    assert metrics.precision_and_recall(Labels.of(labels), np.zeros_like(labels)) == (None, 0)


@given(problems())
def test_unknown_labels_are_left_out(problem):
    truth, scores = problem
    known = np.random.default_rng(0).random(truth.shape) < 0.7
    known[0, 0] = True
    labels, score = Labels(truth & known, ~truth & known), scores[0]
    columns = [(y[k], z[k]) for y, z, k in zip(truth.T, score.T, known.T, strict=True)]
    aps = [sklearn.average_precision_score(y, z) if y.any() else np.nan for y, z in columns]
    areas = [sklearn.roc_auc_score(y, z) if len(set(y)) == 2 else np.nan for y, z in columns]
    np.testing.assert_allclose(metrics.average_precision(labels, scores)[0], aps)
    np.testing.assert_allclose(metrics.auroc(labels, score), areas, atol=1e-12)
    once = metrics.resampled_map(labels, score, np.ones((len(truth), 1)))
    np.testing.assert_allclose(once, 100 * np.nanmean(aps))
    precision, recall = metrics.precision_and_recall(labels, score >= 0)
    assert recall == pytest.approx(sklearn.recall_score(truth[known], score[known] >= 0))
    expected = sklearn.precision_score(truth[known], score[known] >= 0, zero_division=0)
    assert (precision or 0) == pytest.approx(expected)


def test_positives_alone_never_score_as_perfect():
    present = np.array([[1, 0], [0, 1], [0, 0]], bool)
    single = Labels.of(present, fully_labelled=False)
    assert (single.scorable().absent == ~present).all()
    one_absent = single.updated(Labels(present & False, np.array([[0, 0], [0, 0], [1, 0]], bool)))
    aps = metrics.average_precision(one_absent.scorable(), np.array([[1.0, 0], [9, 1], [2, 0]]))
    np.testing.assert_equal(aps, [0.5, np.nan])
