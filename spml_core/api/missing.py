"""`Lab`'s calls on missing labels. `**experiment` takes the fields of `Experiment`."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from spml_core.api.base import Calls
from spml_core.studies.missing import article, exploration, repairs
from spml_core.studies.missing.exploration import Exploration
from spml_core.studies.missing.simulation import Experiment, measure, run_trials
from spml_core.studies.missing.sweep import (
    RATES,
    SweepSettings,
    Swept,
    plan_sweep,
    run_sweep,
)
from spml_core.text import as_list


class MissingCalls(Calls):
    repair_one_risk = staticmethod(article.repair_one_risk)
    judge_perfect_model = staticmethod(article.judge_perfect_model)
    audit_c = staticmethod(repairs.audit_c)

    def simulate(
        self,
        missing: Sequence[float] = article.SHARES,
        *,
        threshold: float = 0.5,
        repeats: int = 1,
        evaluation: bool = False,
        **experiment: Any,
    ) -> pd.DataFrame:
        """A row for each share of positives hidden in synthetic training, or test, labels."""
        shares = tuple(as_list("missing", missing, float))
        return measure(run_trials(Experiment(**experiment), shares, repeats, evaluation), threshold)

    def simulated_scores(
        self, missing: float, *, evaluation: bool = False, **experiment: Any
    ) -> pd.DataFrame:
        """Each test row's true label, the label that it is judged by, and its score."""
        return run_trials(Experiment(**experiment), (missing,), 1, evaluation)[0].rows()

    def check_article(self) -> pd.DataFrame:
        """Each figure of the article "Full Annotation", beside the same one computed now."""
        return article.beside_published(article.article_table())

    def compare_repairs(
        self,
        missing: Sequence[float] = article.SHARES,
        *,
        threshold: float = 0.5,
        audited: int = repairs.AUDITED,
        **experiment: Any,
    ) -> pd.DataFrame:
        """For each share, a row for each repair, and as `complete` one with no label missing."""
        shares = as_list("missing", missing, float)
        return repairs.compare_repairs(Experiment(**experiment), shares, threshold, audited)

    def explore_missing(
        self, *, repeats: int = 1, evaluation: bool = False, **experiment: Any
    ) -> Exploration:
        """`simulate` at every share in steps of 5%, and every threshold in steps of 0.01."""
        return exploration.explore(Experiment(**experiment), repeats, evaluation)

    def explore_repairs(
        self, *, audited: int = repairs.AUDITED, **experiment: Any
    ) -> dict[str, Exploration]:
        """What each repair makes of the models of `explore_missing`."""
        return exploration.explore_repairs(Experiment(**experiment), audited)

    def sweep(
        self,
        name: str,
        missing: Sequence[float] = RATES,
        *,
        one_class: str | None = None,
        threshold: float = 0.5,
        **settings: Any,
    ) -> Swept:
        chosen = SweepSettings(missing=missing, **settings)
        return run_sweep(self._store(name), chosen, self._carry_out, one_class, threshold)

    def stored_sweep(
        self,
        name: str,
        *,
        features: str | None = None,
        one_class: str | None = None,
        threshold: float = 0.5,
        scheduler: str | None = None,
    ) -> Swept:
        """All that is measured so far, with the plan of the default sweep. It trains nothing."""
        plan = plan_sweep(self._store(name), SweepSettings(features=features, scheduler=scheduler))
        return Swept(plan, plan.curves(one_class=one_class, threshold=threshold, every_stored=True))
