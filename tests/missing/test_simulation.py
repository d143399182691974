"""The synthetic experiments, against the article's figures and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.calibration import calibration_curve

from spml_core.bias.hiding import hard_weights, hide_at_random, hide_smallest
from spml_core.errors import UserError
from spml_core.studies.missing import measures
from spml_core.studies.missing.article import beside_published
from spml_core.studies.missing.exploration import DRAW_ORDER
from spml_core.studies.missing.simulation import Experiment, run_trials

ARTICLE = Experiment()


@st.composite
def scored(draw):
    """Labels of both classes, and scores with many ties."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    labels = np.append(rng.random(draw(st.integers(0, 80))) < 0.3, [True, False])
    return labels, rng.random(len(labels)).round(draw(st.integers(0, 3)))


def test_all_21_of_the_articles_figures_reproduce(lab):
    checked = lab.check_article()
    assert len(checked) == 21
    assert checked.computed.to_numpy() == pytest.approx(checked.published, abs=5e-5)
    assert checked.agrees.all()


@given(scored(), st.sampled_from([0, 0.3, 0.5, 1]))
def test_measures_agree_with_scikit_learn(data, threshold):
    labels, scores = data
    found, predicted = measures.at_threshold(labels, scores, threshold), scores >= threshold
    precision = metrics.precision_score(labels, predicted, zero_division=np.nan)
    assert found["precision"] == pytest.approx(precision, nan_ok=True)
    assert found["recall"] == pytest.approx(metrics.recall_score(labels, predicted))
    assert measures.auroc(labels, scores) == pytest.approx(metrics.roc_auc_score(labels, scores))


@given(scored())
def test_operating_points_lie_on_scikit_learns_curves(data):
    points = measures.operating_points(*data, most=12)
    false_rate, recall, thresholds = metrics.roc_curve(*data, drop_intermediate=False)
    precision = metrics.precision_recall_curve(*data)[0][::-1]
    at = [list(thresholds).index(threshold) for threshold in points["threshold"]]
    ours = [points[name] for name in ("false_positive_rate", "recall", "precision")]
    assert np.array(ours) == pytest.approx(np.array([false_rate, recall, precision])[:, at])
    assert at[-1] == len(thresholds) - 1


def test_reliability_agrees_with_scikit_learn(lab):
    rows = lab.simulated_scores(0.2)
    labels, scores = rows.label.to_numpy() == 1, rows.score.to_numpy()
    bands = measures.reliability(labels, scores, bins=6)
    observed, predicted = calibration_curve(labels, scores, n_bins=6)
    assert bands["observed"] == pytest.approx(observed)
    assert bands["predicted"] == pytest.approx(predicted)


@given(scored(), st.floats(0, 1))
def test_every_mechanism_hides_the_same_number_and_only_positives(data, missing):
    (labels, values), rng = data, np.random.default_rng(0)
    smallest = hide_smallest(labels, missing, rng, values)
    hard = hide_at_random(labels, missing, rng, hard_weights(values[labels]))
    for recorded in (hide_at_random(labels, missing, rng), hard, smallest):
        assert not (recorded & ~labels).any()
        assert (labels & ~recorded).sum() == int(labels.sum() * missing)
    assert values[labels & ~smallest].max(initial=0) <= values[smallest].min(initial=1)


def test_only_under_the_hard_mechanism_does_c_depend_on_the_input(lab):
    random, c = (
        np.array(lab.explore_missing(mechanism=name).frames.c_by_fifth[10])
        for name in ("random", "hard")
    )
    assert random == pytest.approx(0.5, abs=0.08)
    assert (np.diff(c) < 0).all() and c[0] > 0.9 and c[-1] < 0.1
    assert c.mean() == pytest.approx(0.5, abs=0.01)


def test_repeats_give_a_band_and_undefined_precision_is_not_zero(lab):
    trials = run_trials(ARTICLE, (0.5, 0.95), 3)
    recalls = [metrics.recall_score(t.labels, t.scores >= 0.5) for t in trials[::2]]
    half, most = lab.simulate((0.5, 0.95), repeats=3).itertuples()
    assert min(recalls) < max(recalls)
    assert (half.recall_low, half.recall, half.recall_high) == pytest.approx(
        (min(recalls), np.mean(recalls), max(recalls))
    )
    assert most.predicted_positives == 0 and np.isnan(most.precision) and most.recall == 0


def test_a_repeat_without_precision_is_left_out_of_its_mean():
    summary = measures.over_repeats([{"precision": value} for value in (0.5, np.nan, 1)])
    assert summary == {"precision": 0.75, "precision_low": 0.5, "precision_high": 1}


def test_noise_flips_training_labels_only_and_hidden_positives_stay_hidden():
    train, test = ARTICLE.train, ARTICLE.test
    (noisy,) = run_trials(Experiment(noise=0.2), (0,))
    for truth in (True, False):
        assert (noisy.recorded != truth)[train.y == truth].mean() == pytest.approx(0.2, abs=0.03)
    assert (noisy.labels == test.y).all()
    (both,) = run_trials(Experiment(noise=0.2), (0.5,))
    assert both.recorded[train.y].mean() == pytest.approx(0.5 * 0.8, abs=0.03)


def test_boosting_loses_ranking_that_logistic_regression_keeps(lab):
    logistic = lab.simulate((0, 0.9)).auroc
    boosting = lab.simulate((0, 0.9), learner="boosting").auroc
    assert abs(logistic[0] - logistic[1]) < 0.01
    assert boosting[0] - boosting[1] > 0.02


def test_missing_in_evaluation_scales_precision_by_c_and_leaves_recall(lab):
    full, half = lab.simulate((0, 0.5), repeats=20, evaluation=True).itertuples()
    assert half.precision == pytest.approx(0.5 * full.precision, abs=0.01)
    assert half.recall == pytest.approx(full.recall, abs=0.01)
    assert half.auroc < full.auroc - 0.02
    assert half.mean_risk == full.mean_risk
    flattered = lab.simulate([0.5], mechanism="hard", evaluation=True).recall[0]
    assert flattered > full.recall + 0.2


def test_the_hundred_row_example(lab):
    found = lab.judge_perfect_model(rows=100, positives=40, hidden=20)
    assert vars(found) == {"precision": 0.5, "recall": 1.0, "auroc": 0.875}


@pytest.mark.parametrize(
    ("experiment", "options", "cause"),
    [
        ({}, {"missing": [1]}, "c = 0"),
        ({}, {"missing": [0.2, 20]}, "write 0.2"),
        ({}, {"missing": [-0.1]}, "from 0 to 1"),
        ({}, {"missing": [np.nan]}, "from 0 to 1"),
        ({}, {"threshold": 1.5}, "threshold"),
        ({}, {"repeats": 0}, "repeats"),
        ({}, {"missing": []}, "at least one"),
        ({"prevalence": 0}, {}, r"prevalence\D+0\D+0\D+1\b"),
        ({"prevalence": 0.01, "size": 20}, {}, "one class only"),
        ({"noise": 2}, {}, "noise"),
        ({"size": 5}, {}, r"size\D+20\b.*\b5\b"),
        ({"seed": -1}, {}, "seed"),
        ({"separation": np.inf}, {}, "separation"),
        ({"learner": "boosted"}, {}, "'boosted'.*'boosting'"),
    ],
)
def test_an_impossible_setting_gets_a_plain_message(lab, experiment, options, cause):
    with pytest.raises(UserError, match=cause):
        lab.simulate(**experiment, **options)


def test_classes_that_are_not_apart_at_all_can_be_simulated(lab):
    together, apart = (lab.simulate([0], separation=each, size=2000).auroc[0] for each in (0, 1))
    assert together == pytest.approx(0.5, abs=0.1) and apart > 0.8


def test_the_sliders_numbers_are_the_articles_and_the_commands(lab):
    explored = lab.explore_missing()
    assert beside_published(explored.table(0.5)[:17:4].reset_index(drop=True)).agrees.all()
    ours = explored.table(0.37)
    command = lab.simulate(DRAW_ORDER, threshold=0.37).sort_values("missing")
    for name in ("missing", "auroc", "precision", "recall", "mean_risk"):
        assert list(ours[name]) == pytest.approx(list(command[name]), nan_ok=True)
    with pytest.raises(UserError, match=r"-0\.1"):
        explored.table(-0.1)
    rows = explored.trials[7].rows()
    assert ours.recall[7] == pytest.approx(metrics.recall_score(rows.label, rows.score >= 0.37))


def test_repeats_add_a_band_and_leave_the_line(lab):
    one, three = (lab.explore_missing(size=1000, repeats=n).table(0.3) for n in (1, 3))
    command = lab.simulate(DRAW_ORDER, threshold=0.3, size=1000, repeats=3).sort_values("missing")
    assert list(three.recall) == list(one.recall)
    for end in ("recall_low", "recall_high", "precision_low", "auroc_high"):
        assert list(three[end]) == pytest.approx(list(command[end]), nan_ok=True)


@given(scored())
def test_every_threshold_agrees_with_one_at_a_time(data):
    every = measures.at_every_threshold(*data)
    for at in range(0, 101, 5):
        one = measures.at_threshold(*data, at / 100)
        assert every["found"][at] + every["alarms"][at] == one["predicted_positives"]
        for name in ("precision", "recall"):
            assert every[name][at] == pytest.approx(one[name], nan_ok=True)
