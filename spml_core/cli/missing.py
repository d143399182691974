"""`spml simulate` with its calculators, and `spml sweep`: the experiments on missing labels."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer
from typer import Option

from spml_core.bias.hiding import MECHANISMS
from spml_core.cli.command import Group
from spml_core.cli.common import (
    Json,
    Name,
    Writes,
    comma_list,
    open_dataset,
    print_json,
    print_table,
    write_file,
)
from spml_core.cli.jobs import Detach, Foreground, Runner, Scheduler
from spml_core.cli.train import DEFAULT_SEEDS, Features, Seeds
from spml_core.errors import UserError
from spml_core.studies.missing.article import SHARES, judge_perfect_model, repair_one_risk
from spml_core.studies.missing.measures import MEASURES
from spml_core.studies.missing.repairs import AUDITED, audit_c, compare_repairs
from spml_core.studies.missing.simulation import LEARNERS, Experiment, measure, run_trials
from spml_core.studies.missing.sweep import RATES, SweepSettings, run_sweep
from spml_core.text import to_plain_csv

commands = typer.Typer()
simulate = typer.Typer(cls=Group, subcommand_metavar="[CALCULATOR]")
commands.add_typer(simulate, name="simulate")

DEFAULT_SHARES = ",".join(f"{rate:g}" for rate in SHARES)
PRINTED = ["auroc", "precision", "recall", "mean_risk"]
REPAIR_COLUMNS = ["repair", "c", "c_low", "c_high", "clipped", "brier", "calibration_error"]
Missing = Annotated[str, Option(help="Shares of positives left unlabelled, from 0 to below 1.")]
Threshold = Annotated[float, Option(help="A score at or above it is a predicted positive.")]


@simulate.callback(invoke_without_command=True)
def experiment(
    context: typer.Context,
    missing: Missing = DEFAULT_SHARES,
    threshold: Threshold = 0.5,
    prevalence: Annotated[float, Option(help="The share of positives.")] = Experiment.prevalence,
    separation: Annotated[float, Option(help="Higher is easier.")] = Experiment.separation,
    size: Annotated[int, Option(help="Rows; 40% are for testing.")] = Experiment.size,
    seed: Annotated[int, Option(help="Of the rows and the omissions.")] = Experiment.seed,
    learner: Annotated[str, Option(help=" or ".join(LEARNERS))] = Experiment.learner,
    mechanism: Annotated[str, Option(help=" or ".join(MECHANISMS))] = Experiment.mechanism,
    noise: Annotated[float, Option(help="Share of training labels flipped.")] = Experiment.noise,
    repeats: Annotated[int, Option(help="Draws of the omissions to average.")] = 1,
    evaluation: Annotated[
        bool, Option("--evaluation", help="Hide test positives instead, for one fixed model.")
    ] = False,
    repair: Annotated[bool, Option("--repair", help="Compare the repairs.")] = False,
    audited: Annotated[int, Option(help="Recorded negatives that --repair audits.")] = AUDITED,
    scores: Annotated[
        Path | None,
        Writes(".csv"),
        Option(help="Also write each test row's score to this CSV (one share)."),
    ] = None,
    json: Json = False,
) -> None:
    """Leave positives unlabelled in synthetic data. By default, the article's table."""
    if calculator := context.invoked_subcommand:
        _refuse_options(context, f"before `{calculator}`", *context.params)
        return
    shares = tuple(comma_list("--missing", missing, float))
    settings = Experiment(**{name: context.params[name] for name in vars(Experiment())})
    if repair:
        _refuse_options(context, "with --repair", "evaluation", "repeats", "scores")
        table = compare_repairs(settings, shares, threshold, audited)
        _report(table, [*REPAIR_COLUMNS, *PRINTED[1:]], json)
        return
    _refuse_options(context, "without --repair", "audited")
    if scores and (len(shares) > 1 or repeats > 1):
        raise UserError("--scores writes one model's scores. Give one --missing and no --repeats.")
    trials = run_trials(settings, shares, repeats, evaluation)
    table = measure(trials, threshold)
    if scores:
        write_file(scores, to_plain_csv(trials[0].rows()))
    ends = ("", "_low", "_high") if repeats > 1 else ("",)
    _report(table, [name + end for name in PRINTED for end in ends], json)


@simulate.command()
def risk(
    risk: Annotated[float, Option(help="One row's true risk.")] = 0.8,
    prior: Annotated[float, Option(help="The true share of positives.")] = 0.2,
    c: Annotated[float, Option(help="The chance that a positive is recorded.")] = 0.5,
    json: Json = False,
) -> None:
    """What a model learns of one true risk, and what each repair returns."""
    _report_one(repair_one_risk(risk=risk, prior=prior, c=c), json)


@simulate.command()
def audit(
    recorded_rate: Annotated[float, Option(help="The share of all rows labelled positive.")],
    audited: Annotated[int, Option(help="Recorded negatives that were checked.")],
    found: Annotated[int, Option(help="How many of them were positive.")],
    json: Json = False,
) -> None:
    """Turn an audit's finding into c, with a 95% interval."""
    _report_one(audit_c(recorded_rate=recorded_rate, audited=audited, found=found), json)


@simulate.command()
def perfect(
    rows: Annotated[int, Option(help="Test rows.")] = 100,
    positives: Annotated[int, Option(help="True positives among them.")] = 40,
    hidden: Annotated[int, Option(help="Positives labelled negative.")] = 20,
    json: Json = False,
) -> None:
    """What a perfect model scores against incomplete test labels."""
    _report_one(judge_perfect_model(rows=rows, positives=positives, hidden=hidden), json)


def _refuse_options(context: typer.Context, when: str, *names: str) -> None:
    """Raise an error if one of these options was given, since it would be ignored."""
    for name in names:
        source = context.get_parameter_source(name)
        if source and source.name == "COMMANDLINE":
            raise UserError(f"--{name} has no effect {when}. Leave it out.")


def _report(table: pd.DataFrame, columns: list[str], json: bool) -> None:
    if json:
        print_json(table)
        return
    shown = table[columns].assign(precision=table.precision.map(_precision))
    shown.insert(0, "missing", table.missing.map(lambda share: f"{100 * share:g}%"))
    print_table(shown, decimals=4)
    print(f"\nSynthetic data. The test set's rate of positives is {table.true_rate.iloc[0]:.4f}.")


def _precision(value: float) -> str:
    return "undefined" if pd.isna(value) else f"{value:.4f}"


def _report_one(result: object, json: bool) -> None:
    if json:
        print_json(result)
    else:
        print_table(pd.DataFrame([vars(result)]), decimals=4)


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
    runner = Runner(detach, foreground, as_json)
    settings = SweepSettings(
        missing=comma_list("--missing", missing, float),
        mechanisms=None if mechanism is None else comma_list("--mechanism", mechanism, str),
        seeds=comma_list("--seeds", seeds, int),
        features=features,
        scheduler=scheduler,
    )
    swept = run_sweep(open_dataset(name), settings, runner.run, one_class, threshold)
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
