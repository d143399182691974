"""`Lab`'s calls on missing labels. `**experiment` takes the fields of `Experiment`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from spml_core.api.base import Calls
from spml_core.pipeline.labels.drawing import SEEDS
from spml_core.studies.missing import article, exploration, repairs
from spml_core.studies.missing import sweep as sweeps
from spml_core.studies.missing.exploration import Exploration
from spml_core.studies.missing.simulation import Experiment, measure, run_trials
from spml_core.studies.missing.sweep import check_threshold
from spml_core.text import as_list


@dataclass(frozen=True)
class Swept:
    plan: sweeps.SweepPlan
    curves: pd.DataFrame  # a row for each mechanism and share, then each bias's stored runs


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
        return article.beside_published(self.simulate())

    def compare_repairs(
        self,
        missing: Sequence[float] = article.SHARES,
        *,
        threshold: float = 0.5,
        audited: int = repairs.AUDITED,
        **experiment: Any,
    ) -> pd.DataFrame:
        """For each share, a row for each repair, and as `complete` one with no label missing."""
        setting, rows = Experiment(**experiment), []
        complete = {"complete": repairs.Repaired(run_trials(setting, (0.0,))[0].scores)}
        for share in as_list("missing", missing, float):
            (trial,) = run_trials(setting, (share,))
            for name, one in (repairs.repair_every_way(setting, trial, audited) | complete).items():
                rows.append({"missing": share, "repair": name} | one.judged(trial.truth, threshold))
        return pd.DataFrame(rows).assign(true_rate=setting.test.y.mean())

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
        missing: Sequence[float] = sweeps.RATES,
        *,
        mechanisms: Sequence[str] | None = None,
        seeds: Sequence[int] = SEEDS,
        features: str | None = None,
        one_class: str | None = None,
        threshold: float = 0.5,
        scheduler: str | None = None,
    ) -> Swept:
        """Hide more and more of a dataset's training positives, and train what is not stored."""
        check_threshold(threshold)  # before the wait, not after it
        sweeps.class_slice(self._store(name), one_class)
        plan = sweeps.plan_sweep(
            self._store(name),
            rates=as_list("missing", missing, float),
            mechanisms=None if mechanisms is None else as_list("mechanisms", mechanisms, str),
            seeds=as_list("seeds", seeds, int),
            features=features,
            scheduler=scheduler,
        )
        self._carry_out(plan)
        return Swept(plan, plan.curves(one_class=one_class, threshold=threshold))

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
        plan = sweeps.plan_sweep(self._store(name), features=features, scheduler=scheduler)
        return Swept(plan, plan.curves(one_class=one_class, threshold=threshold, every_stored=True))
