import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from spml_core import metrics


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
    np.testing.assert_allclose(metrics.average_precision(labels, scores), expected)
    np.testing.assert_allclose(
        metrics.mean_average_precision(labels, scores), 100 * np.nanmean(expected, axis=1)
    )


@given(problems())
def test_auroc_is_scikit_learns(problem):
    labels, scores = problem
    expected = by_class(sklearn.roc_auc_score, labels, scores[0], lambda y: 0 < y.mean() < 1)
    np.testing.assert_allclose(metrics.auroc(labels, scores)[0], expected, atol=1e-12)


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
    got = metrics.resampled_map(labels, scores[0], counts.astype(float))
    np.testing.assert_allclose(got, expected)


def test_precision_and_recall_pool_all_labels():
    labels, predicted = np.random.default_rng(0).random((2, 50, 4)) < 0.3
    expected = sklearn.precision_recall_fscore_support(labels, predicted, average="micro")[:2]
    assert metrics.precision_and_recall(labels, predicted) == pytest.approx(expected)
    assert metrics.precision_and_recall(labels, np.zeros_like(labels)) == (None, 0)
