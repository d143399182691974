"""`spml budget`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    Writes,
    comma_list,
    open_dataset,
    print_json,
    print_table,
    write_file,
)
from spml_core.cli.jobs import Detach, Foreground, Runner, Scheduler
from spml_core.cli.labels import DistanceExponent, FrequencySource, SizeExponent
from spml_core.cli.results import StudyTitle
from spml_core.cli.train import DEFAULT_SEEDS, Features, Seeds
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.plugins import read_plugin
from spml_core.studies.budget import cheapest
from spml_core.studies.budget.costs import Prices
from spml_core.studies.budget.curve import CURVE, BudgetSettings, plan_budget
from spml_core.text import to_csv

commands = typer.Typer()

_PRINTED = [
    *("bias", "loss", "full_images", "single_labels", "checked_answers", "hours", "seeds"),
    *("val_map", "margin", "test_map", "test_deviation", "equal_test_map"),
]


@commands.command("budget")
def measure_budget(
    name: Name,
    single_seconds: Annotated[
        float, typer.Option(help="An annotator's time to name one class in an image.")
    ] = Prices.single,
    full_seconds: Annotated[
        float, typer.Option(help="An annotator's time to label an image fully.")
    ] = Prices.full,
    answer_seconds: Annotated[
        float, typer.Option(help="An annotator's time to say whether an image has a given class.")
    ] = Prices.answer,
    per_class: Annotated[
        str, typer.Option(help="Numbers of yes/no questions per class to try. 0 tries none.")
    ] = ",".join(map(str, BudgetSettings.per_class)),
    target: Annotated[
        float | None, typer.Option(help="The mAP to reach. By default, 90% of the best.")
    ] = None,
    loss: Annotated[str, typer.Option(help="One loss or several.")] = ",".join(CURVE.losses),
    bias: Annotated[
        str, typer.Option(help="How the annotators may behave. Each gets its own answer.")
    ] = ",".join(CURVE.biases or ()),
    full_fraction: Annotated[
        str, typer.Option(help="Shares of the training images to label fully.")
    ] = ",".join(f"{share:g}" for share in CURVE.full_fractions),
    seeds: Seeds = DEFAULT_SEEDS,
    features: Features = None,
    protocol: Annotated[str | None, typer.Option(help="fast (the default) or paper.")] = None,
    study: StudyTitle = None,
    frequency_source: FrequencySource = None,
    size_exponent: SizeExponent = BiasOptions.size_exponent,
    distance_exponent: DistanceExponent = BiasOptions.distance_exponent,
    out: Annotated[
        Path | None, Writes(".csv"), typer.Option(help="Write the plans to this CSV file.")
    ] = None,
    plugin: PluginFile = None,
    scheduler: Scheduler = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Measure mAP against labelling cost, and name the cheapest plan that reaches a target."""
    runner = Runner(detach, foreground, as_json)
    cheapest.check_target(target or 0)
    settings = BudgetSettings().updated(
        plugin=read_plugin(plugin),
        single_seconds=single_seconds,
        full_seconds=full_seconds,
        answer_seconds=answer_seconds,
        per_class=comma_list("--per-class", per_class, int),
        study=study,
        losses=comma_list("--loss", loss, str),
        biases=comma_list("--bias", bias, str),
        seeds=comma_list("--seeds", seeds, int),
        full_fractions=comma_list("--full-fraction", full_fraction, float),
        features=features,
        protocol=protocol,
        frequency_source=frequency_source,
        size_exponent=size_exponent,
        distance_exponent=distance_exponent,
        scheduler=scheduler,
    )
    runner.run(planned := plan_budget(open_dataset(name), settings))
    found = planned.result(target)
    if out:
        write_file(out, to_csv(found.plans))
    if as_json:
        print_json(found)
        return
    data, prices = name + " (synthetic data)" * found.synthetic, found.seconds
    print(
        f"{data}: {found.study}. A single label takes {prices.single:g} s, a fully labelled "
        f"image {prices.full:g} s, and a yes/no answer {prices.answer:g} s."
    )
    print(
        "The hours include the validation images. equal_test_map is the test mAP if the same hours "
        "buy full labels only."
    )
    print_table(found.plans[_PRINTED], decimals=1)
    print(f"\nTarget: {found.target:g} mAP. {cheapest.RULE}")
    for answer in found.answers:
        print(f"\nIf the annotators' bias is {answer.bias}: {answer.verdict}.")
        if plan := answer.plan:
            print(f"  {cheapest.advice(plan)}")
            print(f"  {plan['hours']:,.1f} hours, test mAP {plan['test_map']:.1f}.")
            if plan["per_class"]:
                flags = f"--run {plan['run']} --per-class {plan['per_class']}"
                print(
                    f"  To list its questions: spml review {shlex.quote(name)} {flags} --out FILE"
                )
        print(f"  {answer.reason}")
