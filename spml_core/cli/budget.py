"""`spml budget` and `spml review`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    comma_list,
    print_json,
    print_table,
    read_plugin,
    stderr,
    store_named,
    write_file,
)
from spml_core.cli.jobs import Detach, Foreground, Scheduler, open_queue
from spml_core.cli.labels import DistanceExponent, FrequencySource, SizeExponent
from spml_core.cli.results import StudyTitle
from spml_core.cli.train import Features, Seeds, carry_out
from spml_core.errors import UserError, look_up
from spml_core.studies.answers import review
from spml_core.studies.budget import cheapest, pricing
from spml_core.studies.budget.costs import Prices
from spml_core.studies.budget.pricing import CURVE
from spml_core.studies.labels.biases import BiasOptions
from spml_core.studies.runs import results
from spml_core.studies.runs.naming import study_title
from spml_core.studies.runs.planning import Request
from spml_core.text import to_csv

commands = typer.Typer()

_PRINTED = [
    *("bias", "loss", "full_images", "single_labels", "hours", "seeds", "val_map", "margin"),
    *("test_map", "test_deviation", "equal_test_map"),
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
    seeds: Seeds = "0,1,2",
    features: Features = None,
    protocol: Annotated[str | None, typer.Option(help="fast (the default) or paper.")] = None,
    study: StudyTitle = None,
    frequency_source: FrequencySource = None,
    size_exponent: SizeExponent = BiasOptions.size_exponent,
    distance_exponent: DistanceExponent = BiasOptions.distance_exponent,
    out: Annotated[Path | None, typer.Option(help="Write the plans to this CSV file.")] = None,
    plugin: PluginFile = None,
    scheduler: Scheduler = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Measure mAP against labelling cost, and name the cheapest plan that reaches a target."""
    queue, store = open_queue(detach, foreground), store_named(name)
    prices = Prices(single_seconds, full_seconds)
    cheapest.check_target(target or 0)
    if study and (features or protocol):
        raise UserError("A study has its features and protocol. Give --study, or those two.")
    request = Request(
        losses=comma_list("--loss", loss, str),
        biases=comma_list("--bias", bias, str),
        seeds=comma_list("--seeds", seeds, int),
        full_fractions=comma_list("--full-fraction", full_fraction, float),
        features=features,
        protocol=protocol or CURVE.protocol,
        options=BiasOptions(
            frequency_source, size_exponent, distance_exponent, read_plugin(plugin)
        ),
        scheduler=scheduler,
    )
    stored = look_up("study", study, pricing.studies(store)) if study else None
    plan = pricing.plan_budget(store, request, prices, stored)
    carry_out(plan, queue, detach, as_json)

    runs = pricing.measured(plan)
    error = cheapest.validation_error(store, runs)
    plans = cheapest.with_margins(pricing.plan_table(store, runs, prices), error)
    target = cheapest.default_target(plans) if target is None else target
    answers = cheapest.answers(plans, target)
    title = study_title(store, runs[0].spec.study)
    if out:
        write_file(out, to_csv(plans))
    if as_json:
        about = {"study": title, "synthetic": store.dataset.synthetic, "seconds": asdict(prices)}
        print_json(
            about
            | {"target": target, "validation_error": error, "answers": answers, "plans": plans}
        )
        return
    data = name + (" (synthetic data)" if store.dataset.synthetic else "")
    print(f"{data}: {title}. {prices.single:g} s a single label, {prices.full:g} s a full image.")
    _print_findings(plans, target, answers)


def _print_findings(plans: pd.DataFrame, target: float, answers: list[cheapest.Answer]) -> None:
    print("Hours include the validation images. equal_test_map: those hours in full labels alone.")
    print_table(plans[_PRINTED], decimals=1)
    print(f"\nTarget: {target:g} mAP. {cheapest.RULE}")
    for answer in answers:
        print(f"\nIf the annotators' bias is {answer.bias}: {answer.verdict}.")
        if plan := answer.plan:
            print(f"  {cheapest.advice(plan)}")
            print(f"  {plan['hours']:,.1f} hours, test mAP {plan['test_map']:.1f}.")
        print(f"  {answer.reason}")


@commands.command("review")
def review_labels(
    name: Name,
    out: Annotated[Path | None, typer.Option(help="Write the list to this CSV file.")] = None,
    length: Annotated[int, typer.Option(help="How many labels to list.")] = review.LENGTH,
    loss: Annotated[str | None, typer.Option(help="Only runs of this loss.")] = None,
    bias: Annotated[str | None, typer.Option(help="Only runs on this bias.")] = None,
    seed: Annotated[int | None, typer.Option(help="Only runs of this seed.")] = None,
    full_fraction: Annotated[float | None, typer.Option(help="Only runs of this share.")] = None,
    study: StudyTitle = None,
    run: Annotated[
        str | None, typer.Option(metavar="KEY", help="One run, by its key in `results --json`.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Rank the training labels most probably missing, for annotators to check."""
    store = store_named(name)
    chosen = review.find_run(
        store, study, key=run, loss=loss, bias=bias, seed=seed, full_fraction=full_fraction
    )
    found = review.review(store, chosen, length)
    title = study_title(store, chosen.spec.study)
    stderr.print(f"From {review.run_names([chosen])[chosen.key]} ({title}).")
    if out:
        write_file(out, to_csv(found.for_annotators()))
    if as_json:
        counts = {"unknown": found.unknown, "missing": found.missing}
        lists = {"precision": found.precision(), "labels": found.table}
        print_json({"run": results.describe_run(chosen)} | counts | lists)
        return
    print(found.describe() + (" Synthetic data." if store.dataset.synthetic else ""))
    if not out:
        print_table(found.table.head(20), decimals=3)
        stderr.print("For the whole list, give --out FILE.")
