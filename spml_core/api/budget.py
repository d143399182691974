"""`Lab`'s call on what labels cost, and what they buy."""

from typing import Any

from spml_core.api.base import Calls
from spml_core.studies.budget.cheapest import check_target
from spml_core.studies.budget.curve import Budget, BudgetSettings, plan_budget


class BudgetCalls(Calls):
    def budget(self, name: str, *, target: float | None = None, **settings: Any) -> Budget:
        """Measure mAP against labelling cost, and name the cheapest plan that reaches a target.

        Parameters
        ----------
        name
            A fully labelled dataset, from which labels are hidden.
        target
            The mAP to reach, from 0 to 100. The default is 90% of the best on validation.
        **settings
            `single_seconds`, `full_seconds` and `answer_seconds` are an annotator's time for one
            label, a fully labelled image and a yes/no question. `per_class` lists numbers of such
            questions to try, and `study` names a stored study to add to. `full_fractions`,
            `biases`, `losses`, `seeds`, `features` and `protocol` are as for `train`.

        Returns
        -------
        A `Budget`. Its `plans` is a table of every measured plan, cheapest first, and its `answers`
        has the recommendation for each bias.

        Examples
        --------
        >>> found = lab.budget("demo", target=85, single_seconds=4)
        >>> found.answers[0].verdict
        'reached'
        """
        check_target(target or 0)
        chosen = BudgetSettings().updated(options=self._options(), **settings)
        self._carry_out(plan := plan_budget(self._store(name), chosen))
        return plan.result(target)
