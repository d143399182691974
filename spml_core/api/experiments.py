"""`Lab`'s calls for the experiments on missing labels, and on the cost of labelling."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from spml_core.api.base import Calls
from spml_core.studies.budget.cheapest import check_target
from spml_core.studies.budget.curve import Budget, BudgetSettings, plan_budget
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


class ExperimentCalls(Calls):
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
        """Hide positive labels in synthetic data, and measure what that does to a model.

        The defaults reproduce the table of the article "Full Annotation".

        Parameters
        ----------
        missing
            The shares of positives to hide, each from 0 to below 1.
        threshold
            A score at or above this is a predicted positive.
        repeats
            How many times the hidden positives are drawn.
        evaluation
            Whether to hide positives in the test labels instead of the training labels.
        **experiment
            `prevalence`, `separation`, `size`, `seed`, `learner` (logistic or boosting),
            `mechanism` (random or hard) and `noise`, as for `spml simulate`.

        Returns
        -------
        A row for each share, with the mean `auroc`, `precision`, `recall` and `mean_risk`. Columns
        that end in `_low` and `_high` give their range over the repeats.

        Examples
        --------
        >>> lab.simulate([0, 0.5], mechanism="hard")[["missing", "precision", "recall"]]
        """
        shares = tuple(as_list("missing", missing, float))
        return measure(run_trials(Experiment(**experiment), shares, repeats, evaluation), threshold)

    def simulated_scores(
        self, missing: float, *, evaluation: bool = False, **experiment: Any
    ) -> pd.DataFrame:
        """Get the test scores of one model of `simulate`.

        Parameters
        ----------
        missing
            The share of positives to hide.
        evaluation, **experiment
            As for `simulate`.

        Returns
        -------
        A row for each test example: its true label (`truth`), the `label` that it is measured
        against, and its `score`.

        Examples
        --------
        >>> lab.simulated_scores(0.5).groupby("truth")["score"].mean()
        """
        return run_trials(Experiment(**experiment), (missing,), 1, evaluation)[0].rows()

    def check_article(self) -> pd.DataFrame:
        """Compute the figures of the article "Full Annotation", and compare them with its own.

        Returns
        -------
        A row for each figure, with the `published` and the `computed` value, and whether the two
        agree to four decimals (`agrees`).

        Examples
        --------
        >>> lab.check_article()["agrees"].all()
        """
        return article.beside_published(article.article_table())

    def compare_repairs(
        self,
        missing: Sequence[float] = article.SHARES,
        *,
        threshold: float = 0.5,
        audited: int = repairs.AUDITED,
        **experiment: Any,
    ) -> pd.DataFrame:
        """Compare ways to correct the scores of a model that was trained with missing labels.

        Parameters
        ----------
        missing, threshold, **experiment
            As for `simulate`.
        audited
            How many unlabelled examples the repair `audit` checks.

        Returns
        -------
        A row for each share and repair, with the estimate of c (the chance that a positive is
        labelled), calibration, precision and recall. The row `complete` is a model that was trained
        on all labels.

        Examples
        --------
        >>> lab.compare_repairs([0.5])[["repair", "c", "calibration_error"]]
        """
        shares = as_list("missing", missing, float)
        return repairs.compare_repairs(Experiment(**experiment), shares, threshold, audited)

    def explore_missing(
        self, *, repeats: int = 1, evaluation: bool = False, **experiment: Any
    ) -> Exploration:
        """Run `simulate` at every share in steps of 5%, as the page's slider shows it.

        Parameters
        ----------
        repeats, evaluation, **experiment
            As for `simulate`.

        Returns
        -------
        An object whose `table(threshold)` gives a row for each share, at any threshold in steps of
        0.01.

        Examples
        --------
        >>> lab.explore_missing(size=2000).table(0.3)
        """
        return exploration.explore(Experiment(**experiment), repeats, evaluation)

    def explore_repairs(
        self, *, audited: int = repairs.AUDITED, **experiment: Any
    ) -> dict[str, Exploration]:
        """Apply each repair to the models of `explore_missing`.

        Parameters
        ----------
        audited, **experiment
            As for `compare_repairs`.

        Returns
        -------
        For each repair's name, an object like the result of `explore_missing`.

        Examples
        --------
        >>> lab.explore_repairs(size=2000)["known-c"].table(0.5)
        """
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
        """Hide growing shares of a dataset's training positives, and train a model for each.

        Parameters
        ----------
        name
            A fully labelled dataset.
        missing
            The shares of positives to hide.
        one_class
            Report on this class alone. The default is all classes.
        threshold
            The threshold for precision and recall, in steps of 0.05.
        **settings
            `mechanisms` (random, smallest, or by default both if the dataset has boxes), and
            `seeds`, `features` and `scheduler` as for `train`.

        Returns
        -------
        An object whose `curves` has a row for each mechanism and share, and then one for each bias
        that has stored runs of `an`.

        Examples
        --------
        >>> lab.sweep("demo", [0, 0.5], seeds=[0]).curves[["mechanism", "missing", "map"]]
        """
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
        """Read all stored results of `sweep`, without training anything.

        Parameters
        ----------
        name, features, one_class, threshold, scheduler
            As for `sweep`.

        Returns
        -------
        An object with the `curves` so far. Its `plan` is the default sweep, which `start` takes.

        Examples
        --------
        >>> lab.stored_sweep("demo", one_class="dog").curves
        """
        plan = plan_sweep(self._store(name), SweepSettings(features=features, scheduler=scheduler))
        return Swept(plan, plan.curves(one_class=one_class, threshold=threshold, every_stored=True))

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
