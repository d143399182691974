"""`spml sweep`."""

from typing import Annotated

import typer
from typer import Option

from spml_core.cli.common import Json, Name, comma_list, print_json, print_table
from spml_core.cli.jobs import CommandLab, Detach, Foreground, Scheduler
from spml_core.cli.train import DEFAULT_SEEDS, Features, Seeds
from spml_core.studies.missing.measures import MEASURES
from spml_core.studies.missing.sweeps import RATES

commands = typer.Typer()

DEFAULT_RATES = ",".join(f"{rate:g}" for rate in RATES)


@commands.command()
def sweep(
    name: Name,
    missing: Annotated[str, Option(help="Shares of training positives to hide.")] = DEFAULT_RATES,
    mechanism: Annotated[
        str | None, Option(help="random, smallest, or by default both, where there are boxes.")
    ] = None,
    seeds: Seeds = DEFAULT_SEEDS,
    features: Features = None,
    one_class: Annotated[str | None, Option("--class", help="Report on this class alone.")] = None,
    threshold: Annotated[float, Option(help="For precision and recall; steps of 0.05.")] = 0.5,
    scheduler: Scheduler = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Hide more and more of a dataset's positives, beside its single-positive runs of `an`."""
    swept = CommandLab(None, detach, foreground, as_json).sweep(
        name,
        comma_list("--missing", missing, float),
        mechanisms=None if mechanism is None else comma_list("--mechanism", mechanism, str),
        seeds=comma_list("--seeds", seeds, int),
        features=features,
        one_class=one_class,
        threshold=threshold,
        scheduler=scheduler,
    )
    plan, curves = swept.plan, swept.curves
    if as_json:
        print_json(curves)
        return
    print_table(
        curves[["mechanism", "bias", "missing", "seeds", *MEASURES]].fillna({"bias": ""}), 4
    )
    data = "Synthetic data" if plan.store.dataset.synthetic else "Test split"
    print(
        f"\n{data}, {plan.features.name} features, `an` under `fast`. The rate of positives is "
        f"{curves.true_rate[0]:.4f}. A dash is undefined."
    )
