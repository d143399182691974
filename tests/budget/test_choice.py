import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

from spml_core.studies.budget.cheapest import recommend, validation_error, with_margins
from spml_core.workspace.runs import Run, run_scores


def plans(*rows, error=0.5):
    """Rows of bias, hours, the seeds' validation mAP, and test mAP."""
    common = {"loss": "an", "full_fraction": 0.1, "full_images": 10, "single_labels": 90}
    table = pd.DataFrame(
        common
        | {"bias": bias, "bias_name": bias, "hours": hours, "seeds": len(val), "test_map": test}
        | {"checked_answers": 0}
        | {"biased": bias not in ("none", "full")}
        | {"val_map": np.mean(val), "val_deviation": pd.Series(val).std()}
        for bias, hours, val, test in rows
    )
    return with_margins(table, error)


STEADY = np.array([-0.1, 0, 0.1])
PLANS = plans(
    ("uniform", 1, 60 + STEADY, 10),
    ("size", 1, 50 + STEADY, 99),
    ("size", 2, 55 + STEADY, 54),
    ("size", 3, 60 + STEADY, 59),
    ("none", 2.5, 58 + STEADY, 57),
    ("full", 9, 65 + STEADY, 64),
)


@pytest.mark.parametrize(
    ("target", "verdict", "hours"),
    [
        (45, "reached", 1),
        (54, "reached", 2),  # the cheaper plan's test score does not count
        (55, "reached", 2.5),  # a mean at the target is not enough
        (59, "reached", 3),  # uniform is cheaper, but these annotators are not uniform
        (62, "reached", 9),
        (64.5, "not enough evidence", None),
        (65.5, "not enough evidence", None),
        (67, "not reached", None),
    ],
)
def test_the_cheapest_plan_for_a_bias_is_chosen_on_validation(target, verdict, hours):
    _, size = recommend(PLANS, target)
    assert (size.bias, size.verdict, size.plan and size.plan["hours"]) == ("size", verdict, hours)


def test_the_reason_admits_a_miss_on_test_and_cheaper_plans_in_doubt():
    uniform, size = recommend(PLANS, 55)
    assert "falls short" in uniform.reason and "falls short" not in size.reason
    # After the plan's mAP, its margin and the target: the plans in doubt, and their least hours.
    doubts = [re.findall(r"\d+(?:\.\d+)?", each.reason)[3:] for each in (uniform, size)]
    assert doubts == [[], ["1", "2.0"]]


@pytest.mark.parametrize("val", [[90], [90, 90], [10], [40, 60, 80]])
def test_few_or_scattered_seeds_are_not_enough_evidence(val):
    assert recommend(plans(("size", 1, val, 90)), 50)[0].verdict == "not enough evidence"


def test_of_two_plans_at_one_cost_the_better_is_chosen():
    both = plans(("none", 9.999, 55 + STEADY, 0), ("size", 10, 60 + STEADY, 0))
    assert recommend(both, 50)[0].plan["bias"] == "size"


def test_without_image_error_the_rule_is_a_one_sided_t_test():
    """At 97.5%, since the plan and its alternative at equal cost are two tries."""
    val = [57.0, 58.5, 57.4, 59.1]
    bound = stats.ttest_1samp(val, 0, alternative="greater").confidence_interval(0.975).low
    assert plans(("size", 1, val, 0), error=0)["margin"].item() == pytest.approx(58 - bound)


@pytest.mark.parametrize(("of_seeds", "of_images"), [(2, 0), (1, 1), (0.1, 1)])
def test_of_many_plans_just_short_of_the_target_seldom_any_passes(of_seeds, of_images):
    rng, passed = np.random.default_rng(0), []
    shape = {"seeds": 3, "full_fraction": 0.1, "full_images": 10, "biased": np.arange(20) < 1}
    for _ in range(400):
        val = rng.normal(50, of_images) + rng.normal(0, of_seeds, (20, 3))
        table = pd.DataFrame(shape | {"val_deviation": val.std(axis=1, ddof=1)})
        passed.append((val.mean(axis=1) - with_margins(table, of_images)["margin"] >= 50).any())
    assert 0.005 < np.mean(passed) < 0.07  # 5% at most, plus two standard errors


def test_the_validation_error_agrees_with_a_plain_bootstrap(store):
    runs = store.all(Run)
    scores = run_scores(store, max(runs, key=lambda run: run.val_map), "val")
    truth = store.dataset.labels.present[store.dataset.splits.val]
    draws = np.random.default_rng(1).integers(len(truth), size=(100, len(truth)))
    maps = [100 * average_precision_score(truth[rows], scores[rows]) for rows in draws]
    assert validation_error(store, runs) == pytest.approx(np.std(maps), rel=0.25)
