"""`spml train`."""

from typing import Annotated

import typer

from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    comma_list,
    read_plugin,
    stderr,
    store_named,
)
from spml_core.cli.jobs import Detach, Foreground, Scheduler, follow, open_queue
from spml_core.cli.labels import DistanceExponent, FrequencySource, SizeExponent
from spml_core.cli.results import print_runs
from spml_core.errors import UserError
from spml_core.jobs.queue import Queue
from spml_core.studies.labels.biases import BiasOptions
from spml_core.studies.runs.planning import Plan, Request, plan_training
from spml_core.training.losses import PAPER_LOSSES

commands = typer.Typer()

Seeds = Annotated[str, typer.Option("--seeds", "--seed", help="Each draws its own label set.")]
Features = Annotated[
    str | None, typer.Option(help="Stored features or a backbone. By default, the newest.")
]


@commands.command()
def train(
    name: Name,
    loss: Annotated[str, typer.Option(help="One loss or several.")] = ",".join(PAPER_LOSSES),
    bias: Annotated[
        str | None,
        typer.Option(help="By default the paper's four. `full` keeps every label: the ceiling."),
    ] = None,
    seeds: Seeds = "0,1,2",
    protocol: Annotated[str, typer.Option(help="fast or paper.")] = "fast",
    lr: Annotated[str | None, typer.Option(help="Learning rates to search.")] = None,
    batch_size: Annotated[str | None, typer.Option(help="Batch sizes to search.")] = None,
    epochs: Annotated[int | None, typer.Option(help="The most epochs to train for.")] = None,
    param: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=V,..", help="Values of a loss's parameter to search."),
    ] = None,
    features: Features = None,
    full_fraction: Annotated[
        str, typer.Option(help="Shares of the training images to label fully.")
    ] = "0",
    validation: Annotated[
        str, typer.Option(help="Choose settings on full or on single (positive) labels.")
    ] = "full",
    k: Annotated[
        float | None, typer.Option("--k", help="Classes per image. By default, validation's mean.")
    ] = None,
    frequency_source: FrequencySource = None,
    size_exponent: SizeExponent = BiasOptions.size_exponent,
    distance_exponent: DistanceExponent = BiasOptions.distance_exponent,
    plugin: PluginFile = None,
    scheduler: Scheduler = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Train every combination of loss, bias and seed. By default, the paper's whole table."""
    queue = open_queue(detach, foreground)
    request = Request(
        losses=comma_list("--loss", loss, str),
        biases=None if bias is None else comma_list("--bias", bias, str),
        seeds=comma_list("--seeds", seeds, int),
        full_fractions=comma_list("--full-fraction", full_fraction, float),
        features=features,
        protocol=protocol,
        learning_rates=() if lr is None else comma_list("--lr", lr, float),
        batch_sizes=() if batch_size is None else comma_list("--batch-size", batch_size, int),
        epochs=epochs,
        parameters=dict(map(_parameter, param or [])),
        validation=validation,
        k=k,
        options=BiasOptions(
            frequency_source, size_exponent, distance_exponent, read_plugin(plugin)
        ),
        scheduler=scheduler,
    )
    plan = plan_training(store_named(name), request)
    carry_out(plan, queue, detach, as_json)
    print_runs(plan.store, plan.finished(), as_json=as_json)


def carry_out(plan: Plan, queue: Queue, detach: bool, as_json: bool) -> None:
    for bias, reason in plan.left_out.items():
        stderr.print(f"Left out {bias}: {reason}")
    stderr.print(plan.describe())
    follow(queue, plan.queue(queue), detach, as_json)


def _parameter(text: str) -> tuple[str, list[float]]:
    name, equals, values = text.partition("=")
    if not equals:
        raise UserError(f"--param takes NAME=VALUES, such as smoothing=0.05,0.1; not {text!r}.")
    return name.strip(), comma_list("--param", values, float)
