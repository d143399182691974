"""`Lab`'s calls on what full labels cost and buy."""

from typing import Any

import pandas as pd

from spml_core.api.runs import RunCalls
from spml_core.errors import UserError, look_up
from spml_core.studies.budget import cheapest, curve
from spml_core.studies.budget.costs import Prices
from spml_core.studies.budget.curve import Budget, BudgetPlan
from spml_core.tagging.pilot import full_label_table
from spml_core.text import as_list
from spml_core.workspace.runs import Run, fully_labelled


class BudgetCalls(RunCalls):
    def budget(self, name: str, *, target: float | None = None, **settings: Any) -> Budget:
        """Measure mAP against labelling cost, and name the cheapest plan that reaches a target."""
        cheapest.check_target(target or 0)
        self._carry_out(plan := self.plan_budget(name, **settings))
        return plan.result(target)

    def plan_budget(self, name: str, **settings: Any) -> BudgetPlan:
        """What `budget` would train, to hand to `start`."""
        store, title = self._store(name), settings.pop("study", None)
        single = settings.pop("single_seconds", Prices.single)
        full = settings.pop("full_seconds", Prices.full)
        prices = Prices(single, full, settings.pop("answer_seconds", Prices.answer))
        checks = as_list("per_class", settings.pop("per_class", curve.CHECKS), int)
        if title and (settings.get("features") or settings.get("protocol")):
            raise UserError("A study has its features and protocol. Give a study, or those two.")
        study = look_up("study", title, curve.studies(store)) if title else None
        training = curve.CURVE.updated(options=self._options()).updated(**settings)
        return curve.plan_budget(store, training, prices, study, checks)

    def images_to_label(self, name: str, run: str) -> pd.DataFrame:
        """A run's fully labelled share, as a file for annotators."""
        store = self._store(name)
        spec, train = store.require(Run, run).spec, store.dataset.splits.train
        return full_label_table(
            store, train[fully_labelled(len(train), spec.kept_share, spec.seed)]
        )
