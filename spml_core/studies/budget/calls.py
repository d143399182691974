"""`Lab`'s calls on what full labels cost and buy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import pandas as pd

from spml_core.errors import UserError, look_up
from spml_core.jobs.queue import Job, Queue
from spml_core.studies.budget import cheapest, pricing
from spml_core.studies.budget.cheapest import Recommendation
from spml_core.studies.budget.costs import Prices
from spml_core.studies.runs.calls import RunCalls, TrainingSettings
from spml_core.studies.runs.naming import study_title
from spml_core.studies.runs.planning import Plan
from spml_core.text import as_list


class BudgetSettings(TrainingSettings, total=False):
    single_seconds: float  # an annotator's time to name one class in an image
    full_seconds: float  # and to label an image fully
    answer_seconds: float  # and to say whether an image has a given class
    per_class: Sequence[int]  # questions of each class, for the plans with checked answers
    study: str | None  # a stored one, in place of features and protocol


@dataclass(frozen=True, eq=False)
class Budget:
    study: str
    synthetic: bool
    seconds: Prices
    target: float
    validation_error: float
    answers: list[Recommendation]  # one for each bias
    plans: pd.DataFrame  # every measured way of labelling, cheapest first

    def at(self, target: float) -> "Budget":
        return replace(self, target=target, answers=cheapest.recommend(self.plans, target))


@dataclass(frozen=True)
class BudgetPlan(Plan):
    prices: Prices

    def queue(self, queue: Queue) -> Job | None:
        return pricing.queue_runs(self, queue)

    def result(self, target: float | None = None) -> Budget:
        """From its own stored runs, and no others. The target is by default 90% of the best."""
        store, runs = self.store, self.finished()
        error = cheapest.validation_error(store, runs)
        plans = cheapest.with_margins(pricing.plan_table(store, runs, self.prices), error)
        target = cheapest.default_target(plans) if target is None else target
        title, answers = study_title(store, runs[0].spec.study), cheapest.recommend(plans, target)
        return Budget(title, store.dataset.synthetic, self.prices, target, error, answers, plans)


class BudgetCalls(RunCalls):
    def budget(
        self, name: str, *, target: float | None = None, **settings: Unpack[BudgetSettings]
    ) -> Budget:
        """Measure mAP against labelling cost, and name the cheapest plan that reaches a target."""
        cheapest.check_target(target or 0)
        self._carry_out(plan := self.plan_budget(name, **settings))
        return plan.result(target)

    def plan_budget(self, name: str, **settings: Unpack[BudgetSettings]) -> BudgetPlan:
        """What `budget` would train, to hand to `start`."""
        store, title = self._store(name), settings.pop("study", None)
        single = settings.pop("single_seconds", Prices.single)
        full = settings.pop("full_seconds", Prices.full)
        prices = Prices(single, full, settings.pop("answer_seconds", Prices.answer))
        checks = as_list("per_class", settings.pop("per_class", pricing.CHECKS), int)
        if title and (settings.get("features") or settings.get("protocol")):
            raise UserError("A study has its features and protocol. Give a study, or those two.")
        study = look_up("study", title, pricing.studies(store)) if title else None
        request = self._request(pricing.CURVE, settings)
        plan = pricing.plan_budget(store, request, prices, study, checks)
        return BudgetPlan(**vars(plan), prices=prices)
