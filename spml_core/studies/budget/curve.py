"""The runs that measure a budget curve, and what they find."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import pandas as pd
from msgspec import structs

from spml_core.errors import UserError
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.feature_sets import stored_features
from spml_core.pipeline.labels.biases import why_not_simulated
from spml_core.pipeline.runs import records
from spml_core.pipeline.runs.job import Check, Train
from spml_core.pipeline.runs.planning import (
    TrainingPlan,
    check_trainable,
    plan_training,
    with_labels,
)
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.studies.budget import cheapest
from spml_core.studies.budget.costs import FEWEST_IMAGES, Prices, equal_share, plan_table
from spml_core.tagging.review import LONGEST
from spml_core.text import counted
from spml_core.training.protocols import ALGORITHM_VERSION
from spml_core.workspace.label_sets import imported_sets
from spml_core.workspace.runs import Run
from spml_core.workspace.specs import FULL, NONE, Method, RunSpec, Setup
from spml_core.workspace.store import Store

CURVE = TrainingSettings(
    losses=("an",),
    biases=("uniform", "size"),
    full_fractions=(0.0, 0.02, 0.05, 0.1, 0.2, 0.5),
    answers=False,
)
CHECKS = (12, 48)  # questions of each class
FULL_LABELS = Method(loss="an")  # with no unknown label, it is plain cross-entropy


@dataclass(frozen=True, eq=False)
class Budget:
    study: str
    synthetic: bool
    seconds: Prices
    target: float
    validation_error: float
    answers: list[cheapest.Recommendation]  # one for each bias
    plans: pd.DataFrame  # every measured way of labelling, cheapest first

    def at(self, target: float) -> Self:
        return replace(self, target=target, answers=cheapest.recommend(self.plans, target))


@dataclass(frozen=True)
class BudgetPlan(TrainingPlan):
    prices: Prices

    def queue(self, queue: Queue) -> Job | None:
        """Runs with checked answers wait, in a second job, for the runs that ask the questions."""
        plain = tuple(spec for spec in self.runs if not spec.study.checked)
        job = TrainingPlan.queue(replace(self, runs=plain), queue)
        if not (checked := tuple(spec for spec in self.todo() if spec.study.checked)):
            return job
        task = Check(
            dataset=self.store.name,
            store=self.store.id,
            version=self.store.version,
            runs=checked,
            plugin=self.request.options.plugin,
            scheduler=self.request.scheduler,
        )
        return queue.submit(task, f"Train on checked answers ({counted(len(checked), 'run')})", job)

    def unqueued(self, queue: Queue, active: Sequence[Job]) -> Self:
        """Without the runs that these jobs will train, and those that wait for them."""
        tasks = [queue.task(job.id) for job in active]
        coming = {
            s.identity for each in tasks if isinstance(each, Train | Check) for s in each.runs
        }
        rest = (s for s in self.runs if not coming & {s.identity, s.without_answers().identity})
        return replace(self, runs=tuple(rest))

    def result(self, target: float | None = None) -> Budget:
        """From its own stored runs, and no others. The target is by default 90% of the best."""
        store, runs = self.store, self.finished()
        error = cheapest.validation_error(store, runs)
        plans = cheapest.with_margins(plan_table(store, runs, self.prices), error)
        target = cheapest.default_target(plans) if target is None else target
        answers = cheapest.recommend(plans, target)
        return Budget(
            self.title, store.dataset.synthetic, self.prices, target, error, answers, plans
        )


def check_measurable(store: Store) -> None:
    check_trainable(store)
    if why_not_simulated(store):
        raise UserError(
            "A budget curve reveals the full labels of more and more training images, and those "
            f"of {store.name!r} are unknown. Add the fully labelled images as a dataset of their "
            "own and measure the curve there."
        )


def studies(store: Store) -> dict[str, Setup]:
    """The stored studies that can take more runs. Those with a curve first, then the newest."""
    found = sorted(records.studies(store).items(), key=lambda item: not has_curve(item[1]))
    every = {title: runs[0].spec.study for title, runs in found}
    return {
        title: study
        for title, study in every.items()
        if study.algorithm == ALGORITHM_VERSION and not (study.answers or study.checked)
    }


def plan_budget(
    store: Store,
    request: TrainingSettings,
    prices: Prices,
    study: Setup | None = None,
    checks: Sequence[int] = (),
) -> BudgetPlan:
    """The request's runs, those of its smallest share with checked answers, and the ceiling.

    Full labels alone are tried at each share, and at the cost of each other plan. A stored `study`
    takes the place of the request's features, protocol and validation.
    """
    if outside := [count for count in checks if not 0 <= count <= LONGEST]:
        raise UserError(f"The questions of a class number from 0 to {LONGEST:,}, not {outside[0]}.")
    check_measurable(store)
    own = imported_sets(store)
    biases = [name for name in request.biases or () if name in own or name not in (FULL, NONE)]
    if not biases:
        raise UserError(
            f"Choose a bias that annotators can have; {FULL!r} and {NONE!r} are always measured."
        )
    shares = [share for share in request.full_fractions if share != 1] or [0.0]  # 1 is the ceiling
    request = replace(request, biases=biases, full_fractions=shares)
    plan = plan_training(store, _within(store, request, study) if study else request)
    mixed = [structs.replace(spec, study=study or spec.study) for spec in plan.runs]
    checked = [
        structs.replace(spec, study=structs.replace(spec.study, checked=count))
        for count in sorted(filter(None, checks))
        for spec in mixed
        if spec.full_fraction == min(shares)
    ]
    images = len(store.dataset.splits.train)
    equal = {equal_share(store, spec, prices) for spec in mixed + checked}
    by_count = {round(share * images): share for share in (*shares, *equal) if share}
    tried = [share for count, share in sorted(by_count.items()) if count >= FEWEST_IMAGES]
    blank = partial(RunSpec, study=mixed[0].study, method=FULL_LABELS)
    alone = [blank(bias=FULL, seed=seed) for seed in request.seeds]
    alone += [blank(bias=NONE, seed=s, full_fraction=f) for s in request.seeds for f in tried]
    alone = [with_labels(store, spec, request.options, biased=False) for spec in alone]
    return BudgetPlan(**vars(replace(plan, runs=(*mixed, *alone, *checked))), prices=prices)


def has_curve(runs: Sequence[Run]) -> bool:
    """Single labels alone, as the Train page leaves them, are only the curve's first point."""
    return any(run.spec.full_fraction for run in runs)


def _within(store: Store, request: TrainingSettings, study: Setup) -> TrainingSettings:
    features = {record.key: name for name, record in stored_features(store).items()}
    k = request.k
    if k is None and study.validation != "full":  # as the user gave it for that study
        methods = (run.spec.method for run in store.all(Run) if run.spec.study == study)
        k = next((method.k for method in methods if method.k), None)
    return replace(
        request,
        features=features[study.features],
        protocol=study.protocol.name,
        validation=study.validation,
        k=k,
    )
