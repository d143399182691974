"""`spml sweep`."""

from typing import Annotated

import typer
from typer import Option

from spml_core.cli.common import (
    Json,
    Name,
    comma_list,
    print_json,
    print_table,
    stderr,
    store_named,
)
from spml_core.cli.jobs import Detach, Foreground, Scheduler, follow, open_queue
from spml_core.cli.train import Features, Seeds
from spml_core.studies.missing.measures import MEASURES
from spml_core.studies.missing.multilabel import check_threshold
from spml_core.studies.missing.sweeps import RATES, class_slice, plan_sweep

commands = typer.Typer()

DEFAULT_RATES = ",".join(f"{rate:g}" for rate in RATES)


@commands.command()
def sweep(
    name: Name,
    missing: Annotated[str, Option(help="Shares of training positives to hide.")] = DEFAULT_RATES,
    mechanism: Annotated[
        str | None, Option(help="random, smallest, or by default both, where there are boxes.")
    ] = None,
    seeds: Seeds = "0,1,2",
    features: Features = None,
    one_class: Annotated[str | None, Option("--class", help="Report on this class alone.")] = None,
    threshold: Annotated[float, Option(help="For precision and recall; steps of 0.05.")] = 0.5,
    scheduler: Scheduler = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Hide more and more of a dataset's positives, beside its single-positive runs of `an`."""
    queue, store = open_queue(detach, foreground), store_named(name)
    check_threshold(threshold)  # before the wait, not after it
    class_slice(store, one_class)
    plan = plan_sweep(
        store,
        rates=comma_list("--missing", missing, float),
        mechanisms=None if mechanism is None else comma_list("--mechanism", mechanism, str),
        seeds=comma_list("--seeds", seeds, int),
        features=features,
        scheduler=scheduler,
    )
    stderr.print(plan.describe())
    follow(queue, plan.queue(queue), detach, as_json)
    curves = plan.curves(one_class=one_class, threshold=threshold)
    if as_json:
        print_json(curves)
        return
    print_table(
        curves[["mechanism", "bias", "missing", "seeds", *MEASURES]].fillna({"bias": ""}), 4
    )
    data = "Synthetic data" if store.dataset.synthetic else "Test split"
    print(
        f"\n{data}, {plan.features.name} features, `an` under `fast`. The rate of positives is "
        f"{curves.true_rate[0]:.4f}. A dash is undefined."
    )
