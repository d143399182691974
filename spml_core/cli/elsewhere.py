"""`spml arrays` and `spml scores`, for a method that is trained elsewhere."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from spml_core.cli.common import Json, Name, PluginFile, Writes, print_json, write_file
from spml_core.cli.jobs import CommandLab
from spml_core.cli.labels import DistanceExponent, FrequencySource, SizeExponent
from spml_core.cli.results import Fraction
from spml_core.cli.train import Features
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.workspace.runs import SCORED_ON

commands = typer.Typer()

Bias = Annotated[str, Option(help="The bias of the training labels, or `full`.")]
Seed = Annotated[int, Option(help="The seed of the label set.")]


@commands.command()
def arrays(
    name: Name,
    out: Annotated[Path, Writes(".npz"), Option(help="The .npz file to write.")],
    bias: Bias = "uniform",
    seed: Seed = 0,
    full_fraction: Fraction = 0,
    features: Features = None,
    frequency_source: FrequencySource = None,
    size_exponent: SizeExponent = BiasOptions.size_exponent,
    distance_exponent: DistanceExponent = BiasOptions.distance_exponent,
    plugin: PluginFile = None,
) -> None:
    """Write the features and labels of each split, to train on elsewhere."""
    found = CommandLab(plugin).arrays(
        name,
        bias=bias,
        seed=seed,
        full_fraction=full_fraction,
        features=features,
        frequency_source=frequency_source,
        size_exponent=size_exponent,
        distance_exponent=distance_exponent,
    )
    write_file(out, found.as_npz())


@commands.command()
def scores(
    name: Name,
    test: Annotated[Path, typer.Argument(help="A CSV or .npy of the test images' scores.")],
    method: Annotated[str, Option(help="The name of its row.")],
    bias: Bias = "uniform",
    seed: Seed = 0,
    val: Annotated[Path | None, Option(help="The same for the validation images.")] = None,
    probabilities: Annotated[
        bool | None,
        Option("--probabilities/--logits", help="By default, probabilities if all are 0 to 1."),
    ] = None,
    threshold: Annotated[float, Option(help="The probability for precision and recall.")] = 0.5,
    full_fraction: Fraction = 0,
    features: Features = None,
    protocol: Annotated[str, Option(help="Whose table it joins: fast or paper.")] = "fast",
    frequency_source: FrequencySource = None,
    size_exponent: SizeExponent = BiasOptions.size_exponent,
    distance_exponent: DistanceExponent = BiasOptions.distance_exponent,
    plugin: PluginFile = None,
    as_json: Json = False,
) -> None:
    """Add scores that were made elsewhere to the table, as a run."""
    run = CommandLab(plugin).add_scores(
        name,
        method=method,
        bias=bias,
        seed=seed,
        test=test,
        val=val,
        probabilities=probabilities,
        threshold=threshold,
        full_fraction=full_fraction,
        features=features,
        protocol=protocol,
        frequency_source=frequency_source,
        size_exponent=size_exponent,
        distance_exponent=distance_exponent,
    )
    if as_json:
        print_json(run)
    else:
        scored = SCORED_ON[run["scored_on"]]
        print(f"{method} on {bias}, seed {seed}: test mAP {run['test_map']:.1f}. {scored}".strip())
