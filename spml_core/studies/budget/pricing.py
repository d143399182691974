"""The budget curve: the runs that measure it, and those runs as priced plans."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import pandas as pd

from spml_core.errors import UserError
from spml_core.jobs.queue import Job, Queue
from spml_core.studies.answers.pilot import full_label_table
from spml_core.studies.answers.review import LONGEST
from spml_core.studies.budget.costs import Prices, share_of, training_work, validation_work
from spml_core.studies.budget.job import Check
from spml_core.studies.features.feature_sets import stored_features
from spml_core.studies.labels.biases import why_not_simulated
from spml_core.studies.runs import results
from spml_core.studies.runs.job import Train
from spml_core.studies.runs.planning import (
    Plan,
    Request,
    check_trainable,
    plan_training,
    with_labels,
)
from spml_core.text import counted
from spml_core.training.protocols import ALGORITHM_VERSION
from spml_core.workspace.label_sets import imported_sets
from spml_core.workspace.runs import Run, fully_labelled
from spml_core.workspace.specs import FULL, NONE, Method, RunSpec, Setup
from spml_core.workspace.store import Store

CURVE = Request(
    losses=("an",),
    biases=("uniform", "size"),
    full_fractions=(0.0, 0.02, 0.05, 0.1, 0.2, 0.5),
    answers=False,
)
CHECKS = (12, 48)  # questions of each class
FULL_LABELS = Method(loss="an")  # with no unknown label, it is plain cross-entropy
FEWEST_IMAGES = 2  # that can be trained on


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
    found = sorted(results.studies(store).items(), key=lambda item: not has_curve(item[1]))
    every = {title: runs[0].spec.study for title, runs in found}
    return {
        title: study
        for title, study in every.items()
        if study.algorithm == ALGORITHM_VERSION and not (study.answers or study.checked)
    }


def plan_budget(
    store: Store,
    request: Request,
    prices: Prices,
    study: Setup | None = None,
    checks: Sequence[int] = (),
) -> Plan:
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
    if study:
        request = _within(store, request, study)
    mixed = _moved(plan_training(store, request), study)
    checked = [
        msgspec.structs.replace(spec, study=msgspec.structs.replace(spec.study, checked=count))
        for count in sorted(filter(None, checks))
        for spec in mixed.runs
        if spec.full_fraction == min(shares)
    ]
    images = len(store.dataset.splits.train)
    equal = {equal_share(store, spec, prices) for spec in (*mixed.runs, *checked)}
    by_count = {round(share * images): share for share in (*shares, *equal) if share}
    tried = [share for count, share in sorted(by_count.items()) if count >= FEWEST_IMAGES]
    blank = partial(RunSpec, study=mixed.runs[0].study, method=FULL_LABELS)
    alone = [blank(bias=FULL, seed=seed) for seed in request.seeds]
    alone += [blank(bias=NONE, seed=s, full_fraction=f) for s in request.seeds for f in tried]
    alone = [with_labels(store, spec, request.options, biased=False) for spec in alone]
    return replace(mixed, runs=(*mixed.runs, *alone, *checked))


def unqueued(plan: Plan, queue: Queue, active: Sequence[Job]) -> Plan:
    """The plan without the runs that these jobs will train."""
    tasks = [queue.task(job.id) for job in active]
    coming = {s.identity for task in tasks if isinstance(task, Train | Check) for s in task.runs}
    # Runs with checked answers wait for the runs that ask their questions.
    rest = (s for s in plan.runs if not coming & {s.identity, s.without_answers().identity})
    return replace(plan, runs=tuple(rest))


def queue_runs(plan: Plan, queue: Queue) -> Job | None:
    plain = tuple(spec for spec in plan.runs if not spec.study.checked)
    job = Plan.queue(replace(plan, runs=plain), queue)
    if not (checked := tuple(spec for spec in plan.todo() if spec.study.checked)):
        return job
    store, request = plan.store, plan.request
    task = Check(
        dataset=store.name,
        store=store.id,
        runs=checked,
        plugin=request.options.plugin,
        scheduler=request.scheduler,
    )
    return queue.submit(task, f"Train on checked answers ({counted(len(checked), 'run')})", job)


def has_curve(runs: Sequence[Run]) -> bool:
    """Single labels alone, as the Train page leaves them, are only the curve's first point."""
    return any(run.spec.full_fraction for run in runs)


def equal_share(store: Store, spec: RunSpec, prices: Prices) -> float | None:
    """The share that could be fully labelled for the cost of a run with single labels."""
    work = training_work(store, spec)
    count = work.as_full_images(prices)
    images = len(store.dataset.splits.train)
    if not work.single or not FEWEST_IMAGES <= count < images:
        return None
    return share_of(count, images)


def plan_table(store: Store, runs: Sequence[Run], prices: Prices) -> pd.DataFrame:
    """A row for each way of labelling and training among one study's runs, cheapest first.

    `loss` and `bias` tell variants apart, and `bias_name` does not. mAP is a mean over seeds, with
    its sample deviation. `equal_*` is the same cost spent on full labels alone: never
    interpolated, so NaN until that very share is measured. `run` asks the plan's questions.
    """
    specs = {run.key: run.spec for run in runs}
    if len({spec.without_answers().study for spec in specs.values()}) != 1:
        raise ValueError("plans are made from the runs of one study")
    rows, frame = [], results.run_table(runs)
    frame["checked"] = [specs[key].study.checked for key in frame["key"]]
    keys = {spec.identity: key for key, spec in specs.items()}
    cells = frame.groupby(["row", "column", "full_fraction", "checked"], observed=True)
    for (loss, bias, *_), cell in cells:
        spec = specs[cell["key"].iloc[0]]
        work, validation = training_work(store, spec), validation_work(store, spec.study.validation)
        rows.append(
            {
                "bias": bias,
                "bias_name": spec.bias,
                "biased": spec.biased,
                "loss": loss,
                "full_fraction": spec.kept_share,
                "full_images": work.full,
                "single_labels": work.single,
                "per_class": spec.study.checked,
                "checked_answers": work.answers,
                "validation_images": validation.full + validation.single,
                "hours": work.hours(prices) + validation.hours(prices),
                "seeds": len(cell),
                "val_map": cell["val_map"].mean(),
                "val_deviation": cell["val_map"].std(),
                "test_map": cell["test_map"].mean(),
                "test_deviation": cell["test_map"].std(),
                "equal_fraction": equal_share(store, spec, prices) or float("nan"),
                "run": keys.get(spec.without_answers().identity),
            }
        )
    table = pd.DataFrame(rows)
    alone = table[~table["biased"]].drop_duplicates("full_fraction")
    for column in ("full_images", "seeds", "test_map", "test_deviation"):
        by_share = alone.set_index("full_fraction")[column]
        table[f"equal_{column}"] = by_share.reindex(table["equal_fraction"]).to_numpy()
    table["advantage"] = table["test_map"] - table["equal_test_map"]
    return table.sort_values("hours", kind="stable", ignore_index=True)


def images_to_label(store: Store, spec: RunSpec) -> pd.DataFrame:
    """A run's fully labelled share, as a file for annotators."""
    train = store.dataset.splits.train
    return full_label_table(store, train[fully_labelled(len(train), spec.kept_share, spec.seed)])


def with_single_labels(plans: pd.DataFrame) -> pd.DataFrame:
    """The plans that depend on how the annotators behave."""
    return plans[plans["biased"]]


def _within(store: Store, request: Request, study: Setup) -> Request:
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


def _moved(plan: Plan, study: Setup | None) -> Plan:
    if study is None:
        return plan
    return replace(plan, runs=tuple(msgspec.structs.replace(s, study=study) for s in plan.runs))
