"""The cheapest measured plan that reaches a target mAP. Test scores play no part in the choice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from spml_core import metrics
from spml_core.errors import UserError
from spml_core.text import counted
from spml_core.workspace.runs import Run, run_scores, scoring_labels
from spml_core.workspace.store import Store

FEWEST_SEEDS = 3
CONFIDENCE = 0.95
RESAMPLES = 200
SAME_COST = 1.005  # rounding to whole images does not make a plan cheaper than its equal
DEFAULT_TARGET = 0.9  # of the best validation mAP

RULE = (
    f"A plan reaches the target if it has at least {FEWEST_SEEDS} seeds and its mean validation "
    f"mAP, less a margin, is at or above the target. The margin is a one-sided {CONFIDENCE:.0%} "
    "bound that covers the spread between seeds and the luck of the validation images. "
    "If no plan passes but one is within its margin of the target, or has too few seeds, there is "
    "not enough evidence. Test mAP is reported, and plays no part in the choice."
)


@dataclass(frozen=True)
class Recommendation:
    """For annotators with one bias. Plans are rows of `with_margins`."""

    bias: str
    verdict: Literal["reached", "not enough evidence", "not reached"]
    plan: dict[str, Any] | None  # only where the target is reached
    reason: str


def default_target(plans: pd.DataFrame) -> float:
    best = plans.loc[plans["checked_answers"] == 0, "val_map"].max()
    return float(math.floor(DEFAULT_TARGET * best))


def validation_error(store: Store, runs: Sequence[Run]) -> float:
    """The standard error that validation mAP has from being measured on these images only.

    Seeds share their validation images, so their spread does not show it. It is bootstrapped once,
    on the best run without checked answers. NaN under single-positive validation, whose mAP is
    another quantity.
    """
    best = max(runs, key=lambda run: (not run.spec.study.checked, run.val_map or 0))
    return _bootstrap(store, best.key) if best.spec.study.validation == "full" else math.nan


def with_margins(plans: pd.DataFrame, error: float) -> pd.DataFrame:
    """Add `margin` = sqrt((t s / sqrt(n))^2 + (z error)^2); NaN with too few seeds."""
    from scipy import stats

    seeds = plans["seeds"].where(plans["seeds"] >= FEWEST_SEEDS)
    of_seeds = stats.t.ppf(CONFIDENCE, seeds - 1) * plans["val_deviation"] / np.sqrt(seeds)
    return plans.assign(margin=np.hypot(of_seeds, stats.norm.ppf(CONFIDENCE) * error))


def recommend(plans: pd.DataFrame, target: float) -> list[Recommendation]:
    """One for each bias, since a team can choose its loss and share but not how people behave."""
    check_target(target)
    alone = ~plans["biased"]
    return [
        _recommend(bias, plans[alone | (plans["bias"] == bias)], target)
        for bias in plans.loc[~alone, "bias"].unique()
    ]


def check_target(target: float) -> None:
    if not 0 <= target <= 100:
        raise UserError(f"A target mAP lies between 0 and 100, not at {target:g}.")


def advice(plan: dict[str, Any]) -> str:
    validation = counted(plan["validation_images"], "fully labelled validation image")
    return f"Buy {_describe(plan)}, besides {validation}."


def _describe(plan: dict[str, Any]) -> str:
    full = f"{counted(plan['full_images'], 'image')} ({100 * plan['full_fraction']:.3g}%)"
    single = f"one label on {counted(plan['single_labels'], 'image')}"
    if not plan["single_labels"]:
        rest = "" if plan["full_fraction"] == 1 else " and none on the rest"
        return f"full labels on {full}{rest}"
    labels = f"full labels on {full} and {single}" if plan["full_images"] else single
    if plan["checked_answers"]:
        answers = counted(plan["checked_answers"], "checked answer")
        labels += f", then {answers}, {plan['per_class']:,} of each class"
    return f"{labels} (loss: {plan['loss']})"


def _recommend(bias: str, plans: pd.DataFrame, target: float) -> Recommendation:
    passed = plans["val_map"] - plans["margin"] >= target
    undecided = plans[~passed & ~(plans["val_map"] + plans["margin"] < target)]
    if passed.any():
        least = plans.loc[passed, "hours"].min()
        plan = _best(plans[passed & (plans["hours"] <= SAME_COST * least)])
        reason = f"Validation mAP {_bounds(plan)} clears {target:g}."
        if plan["test_map"] < target:
            reason += " On the test images it falls short of that."
        if cheaper := int((SAME_COST * undecided["hours"] < plan["hours"]).sum()):
            reason += (
                f" For {counted(cheaper, 'cheaper plan')}, from {undecided['hours'].min():,.1f} "
                "hours, there is not enough evidence either way."
            )
        return Recommendation(bias, "reached", plan, reason)
    if undecided.empty:
        best = _best(plans)
        reason = f"The best, {_describe(best)}, has validation mAP {_bounds(best)}."
        return Recommendation(bias, "not reached", None, reason)
    return Recommendation(bias, "not enough evidence", None, _doubt(undecided, target))


def _doubt(undecided: pd.DataFrame, target: float) -> str:
    plan = _best(undecided)
    if plan["seeds"] < FEWEST_SEEDS:
        return (
            f"The likeliest plan, {_describe(plan)}, has {counted(plan['seeds'], 'seed')}. "
            f"Measure at least {FEWEST_SEEDS}."
        )
    if math.isnan(plan["margin"]):
        return (
            "These runs were validated on one positive an image, and that mAP cannot be held "
            "against a target. Validate on full labels."
        )
    return (
        f"The likeliest plan, {_describe(plan)}, has validation mAP {_bounds(plan)}, too near "
        f"{target:g} to tell. More validation images or seeds would narrow the margin."
    )


def _bounds(plan: dict[str, Any]) -> str:
    return f"{plan['val_map']:.1f} (margin {plan['margin']:.1f})"


def _best(plans: pd.DataFrame) -> dict[str, Any]:
    (plan,) = plans.nlargest(1, "val_map").to_dict("records")
    return {str(name): value for name, value in plan.items()}


@lru_cache(maxsize=64)
def _bootstrap(store: Store, key: str) -> float:
    labels = scoring_labels(store, "val")
    scores, images = run_scores(store, store.require(Run, key), "val"), len(labels)
    counts = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    resampled = metrics.resampled_map(labels, scores, counts.T.astype(np.float32, order="C"))
    return float(resampled.std(ddof=1))
