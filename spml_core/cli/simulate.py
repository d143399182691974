"""`spml simulate`: the missing-label experiments on synthetic rows, and their calculators."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer
from typer import Option

from spml_core.api.lab import Lab
from spml_core.bias.hiding import MECHANISMS
from spml_core.cli.command import Group
from spml_core.cli.common import (
    Json,
    Writes,
    comma_list,
    print_json,
    print_table,
    write_file,
)
from spml_core.errors import UserError
from spml_core.studies.missing.article import SHARES
from spml_core.studies.missing.repairs import AUDITED
from spml_core.studies.missing.synthetic import LEARNERS, Experiment
from spml_core.text import to_plain_csv

commands = typer.Typer()
simulate = typer.Typer(cls=Group, subcommand_metavar="[CALCULATOR]")
commands.add_typer(simulate, name="simulate")

RATES = ",".join(f"{rate:g}" for rate in SHARES)
MEASURES = ["auroc", "precision", "recall", "mean_risk"]
REPAIR_COLUMNS = ["repair", "c", "c_low", "c_high", "clipped", "brier", "calibration_error"]
Missing = Annotated[str, Option(help="Shares of positives left unlabelled, from 0 to below 1.")]
Threshold = Annotated[float, Option(help="A score at or above it is a predicted positive.")]


@simulate.callback(invoke_without_command=True)
def experiment(
    context: typer.Context,
    missing: Missing = RATES,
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
    lab, rates = Lab(), comma_list("--missing", missing, float)
    setting: dict[str, Any] = {name: context.params[name] for name in vars(Experiment())}
    if repair:
        _refuse_options(context, "with --repair", "evaluation", "repeats", "scores")
        table = lab.compare_repairs(rates, threshold=threshold, audited=audited, **setting)
        _report(table, [*REPAIR_COLUMNS, *MEASURES[1:]], json)
        return
    _refuse_options(context, "without --repair", "audited")
    if scores and (len(rates) > 1 or repeats > 1):
        raise UserError("--scores writes one model's scores. Give one --missing and no --repeats.")
    setting["evaluation"] = evaluation
    table = lab.simulate(rates, threshold=threshold, repeats=repeats, **setting)
    if scores:
        write_file(scores, to_plain_csv(lab.simulated_scores(rates[0], **setting)))
    ends = ("", "_low", "_high") if repeats > 1 else ("",)
    _report(table, [name + end for name in MEASURES for end in ends], json)


@simulate.command()
def risk(
    risk: Annotated[float, Option(help="One row's true risk.")] = 0.8,
    prior: Annotated[float, Option(help="The true share of positives.")] = 0.2,
    c: Annotated[float, Option(help="The chance that a positive is recorded.")] = 0.5,
    json: Json = False,
) -> None:
    """What a model learns of one true risk, and what each repair returns."""
    _report_one(Lab().repair_one_risk(risk=risk, prior=prior, c=c), json)


@simulate.command()
def audit(
    recorded_rate: Annotated[float, Option(help="The share of all rows labelled positive.")],
    audited: Annotated[int, Option(help="Recorded negatives that were checked.")],
    found: Annotated[int, Option(help="How many of them were positive.")],
    json: Json = False,
) -> None:
    """Turn an audit's finding into c, with a 95% interval."""
    _report_one(Lab().audit_c(recorded_rate=recorded_rate, audited=audited, found=found), json)


@simulate.command()
def perfect(
    rows: Annotated[int, Option(help="Test rows.")] = 100,
    positives: Annotated[int, Option(help="True positives among them.")] = 40,
    hidden: Annotated[int, Option(help="Positives labelled negative.")] = 20,
    json: Json = False,
) -> None:
    """What a perfect model scores against incomplete test labels."""
    _report_one(Lab().judge_perfect_model(rows=rows, positives=positives, hidden=hidden), json)


def _refuse_options(context: typer.Context, when: str, *names: str) -> None:
    """An option that would be ignored is a mistake worth hearing of."""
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
