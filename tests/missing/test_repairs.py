"""Repairs, and estimates of c."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import brier_score_loss

from spml_core import Lab, UserError
from spml_core.studies.missing.article import judge_perfect_model, repair_one_risk
from spml_core.studies.missing.repairs import audit_c

INSIDE = st.floats(0.01, 0.99)


def repairs(missing=0.5, audited=500, **settings):
    table = Lab().compare_repairs(missing, audited=audited, **settings)
    return table.set_index("repair")


def test_the_worked_example():
    found = repair_one_risk(risk=0.8, prior=0.2, c=0.5)
    assert vars(found) == pytest.approx({"recorded_risk": 0.4, "prior_odds": 0.6, "divided": 0.8})


@given(INSIDE, INSIDE, INSIDE)
def test_division_recovers_any_risk_and_prior_odds_only_the_prior(risk, prior, c):
    assert repair_one_risk(risk=risk, prior=prior, c=c).divided == pytest.approx(risk)
    assert repair_one_risk(risk=prior, prior=prior, c=c).prior_odds == pytest.approx(prior)


@given(st.integers(1, 500), st.integers(0, 500), st.integers(0, 500))
def test_an_audit_of_everything_gives_the_true_c(recorded, hidden, negatives):
    audited = hidden + negatives + 1
    rate = recorded / (recorded + audited)
    audit = audit_c(recorded_rate=rate, audited=audited, found=hidden)
    assert audit.c == pytest.approx(recorded / (recorded + hidden))
    h_low, h_high = binomtest(hidden, audited).proportion_ci()
    ends = [recorded / (recorded + audited * h) for h in (h_high, h_low)]
    assert [audit.c_low, audit.c_high] == pytest.approx(ends)


def test_division_works_under_random_omission_and_fails_when_c_varies():
    random, hard = repairs(), repairs(mechanism="hard")
    true_rate = random.true_rate.iloc[0]
    assert random.mean_risk["none"] == pytest.approx(true_rate / 2, abs=0.005)
    assert random.mean_risk["known-c"] == pytest.approx(true_rate, abs=0.01)
    assert random.brier["complete"] < random.brier["known-c"] < random.brier["prior-odds"]
    assert random.brier["prior-odds"] < random.brier["none"]
    assert hard.c["known-c"] == random.c["known-c"] == 0.5
    assert hard.mean_risk["known-c"] < true_rate - 0.03
    assert hard.calibration_error["known-c"] > random.calibration_error["known-c"]


def test_the_table_describes_the_divided_scores():
    rows, divided = Lab().simulated_scores(0.5), repairs().loc["known-c"]
    scores = np.minimum(2 * rows.score, 1)
    assert divided.brier == pytest.approx(brier_score_loss(rows.truth, scores))
    assert divided.clipped == (rows.score > 0.5).mean() > 0


def test_elkan_and_notos_estimate_runs_low_where_classes_overlap():
    overlapping = repairs().c["elkan-noto"]
    apart = repairs(separation=3, learner="boosting").c["elkan-noto"]
    assert overlapping < 0.35
    assert apart == pytest.approx(0.5, abs=0.07)


def test_a_larger_audit_narrows_in_on_c():
    small, large, whole = (repairs(audited=n).loc["audit"] for n in (100, 3000, 10**6))
    assert small.c_low < large.c_low < 0.5 < large.c_high < small.c_high
    assert whole.c == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("function", "arguments", "cause"),
    [
        (repair_one_risk, {"risk": 0.8, "prior": 0.2, "c": 0}, "c = 0"),
        (repair_one_risk, {"risk": 1.1, "prior": 0.2, "c": 0.5}, "from 0 to 1"),
        (repair_one_risk, {"risk": 0.8, "prior": 1, "c": 0.5}, r"prior\D+1\D+0\D+1\b"),
        (audit_c, {"recorded_rate": 0, "audited": 9, "found": 1}, r"rate\D+0\D+0\D+1\b"),
        (audit_c, {"recorded_rate": 0.1, "audited": 0, "found": 0}, "at least 1"),
        (audit_c, {"recorded_rate": 0.1, "audited": 9, "found": 10}, "from 0 to 9"),
        (judge_perfect_model, {"rows": 100, "positives": 40, "hidden": 40}, "c = 0"),
        (judge_perfect_model, {"rows": 100, "positives": 100, "hidden": 4}, r"100\D+100\D+1\D+99"),
        (repairs, {"missing": 0.99, "size": 200}, "Too few positives"),
        (repairs, {"audited": -3}, "at least 1"),
    ],
)
def test_an_impossible_setting_gets_a_plain_message(function, arguments, cause):
    with pytest.raises(UserError, match=cause):
        function(**arguments)
