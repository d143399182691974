"""The commands that read runs: `spml results`, `compare`, `classes`, `export` and `report`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from spml_core.cli.common import (
    Json,
    Name,
    guard_outputs,
    print_json,
    print_table,
    stderr,
    write_file,
)
from spml_core.errors import UserError, look_up
from spml_core.lab import Lab
from spml_core.studies.runs import per_class
from spml_core.studies.runs.observations import observe
from spml_core.studies.runs.results import Table
from spml_core.studies.runs.table_formats import FORMATS
from spml_core.text import to_csv

commands = typer.Typer()

StudyTitle = Annotated[
    str | None,
    typer.Option("--study", help="Features and protocol, as a table's caption gives them."),
]
Fraction = Annotated[float, typer.Option("--full-fraction", help="The fully labelled share.")]
Row = Annotated[str, typer.Option("--loss", help="A row of the results table.")]
Column = Annotated[str, typer.Option("--bias", help="A column of the results table.")]


@commands.command("results")
def show_results(
    name: Name,
    format: Annotated[str, typer.Option(help="table, csv, markdown or latex.")] = "table",
    study: StudyTitle = None,
    as_json: Json = False,
) -> None:
    """Mean and deviation over seeds: one table for each set of features and protocol."""
    look_up("format", format, FORMATS)
    runs = Lab().runs(name, study=study)
    if runs.empty:
        stderr.print(f"{name} has no runs yet. Try: spml train {name}")
    if as_json:
        print_json(runs)
    else:
        print_tables(Lab().results(name, study=study), format)


@commands.command()
def compare(
    name: Name,
    first: Annotated[str, typer.Argument(metavar="LOSS:BIAS", help="A cell, such as an:size.")],
    second: Annotated[str, typer.Argument(metavar="LOSS:BIAS", help="The cell to subtract.")],
    study: StudyTitle = None,
    full_fraction: Fraction = 0,
    as_json: Json = False,
) -> None:
    """The difference between two cells, with an interval over seeds and test images."""
    difference = Lab().compare(name, first, second, study=study, full_fraction=full_fraction)
    if as_json:
        print_json(asdict(difference))
    else:
        print(f"{first} minus {second}: {difference.verdict()}")


@commands.command()
def classes(
    name: Name,
    loss: Row = "an",
    bias: Column = "size",
    missed: Annotated[
        str | None, typer.Option(metavar="CLASS", help="List the test images that it misses.")
    ] = None,
    study: StudyTitle = None,
    full_fraction: Fraction = 0,
    as_json: Json = False,
) -> None:
    """Each class's AP against uniform, with the share of its labels kept and its size."""
    lab = Lab()
    if missed:
        run = lab.find_run(name, loss, bias, study=study, full_fraction=full_fraction)
        shown = lab.missed(name, run, missed).drop(columns="row")
    else:
        shown = lab.classes(name, loss, bias, study=study, full_fraction=full_fraction)
    (print_json if as_json else print_table)(shown)


@commands.command()
def export(
    context: typer.Context,
    name: Name,
    loss: Row = "an",
    bias: Column = "uniform",
    seed: Annotated[int, typer.Option(help="The run's seed.")] = 0,
    scores: Annotated[Path | None, typer.Option(help="A .csv of each test image's logits.")] = None,
    weights: Annotated[Path | None, typer.Option(help="An .npz of the trained layer.")] = None,
    study: StudyTitle = None,
    full_fraction: Fraction = 0,
) -> None:
    """Write one run's per-image test scores or trained weights."""
    if not (scores or weights):
        raise UserError("Say what to write: --scores FILE.csv, --weights FILE.npz, or both.")
    guard_outputs(context, scores, weights)
    lab = Lab()
    run = lab.find_run(name, loss, bias, seed, study=study, full_fraction=full_fraction)
    if scores:
        write_file(scores, to_csv(lab.scores(name, run)))
    if weights:
        write_file(weights, lab.weights(name, run))


@commands.command()
def report(
    context: typer.Context,
    name: Name,
    out: Annotated[Path | None, typer.Option(help="By default NAME-report.html.")] = None,
) -> None:
    """Write a dataset's study as one HTML file that needs nothing else."""
    guard_outputs(context, out := out or Path(f"{name}-report.html"))
    write_file(out, Lab().report(name))


def print_tables(tables: Sequence[Table], format: str = "table") -> None:
    for index, table in enumerate(tables):
        text = FORMATS[format](table.cells, table.caption)
        if format == "csv":  # one file, with one header
            print(text.partition("\n")[2] if index else text, end="")
            continue
        if format == "table":
            found = observe(table.cells)
            lines = [" ".join(pair) for pair in found.sentences.items()] if found else []
            text += "".join(f"{line}\n" for line in [*lines, table.edge_warning()] if line)
        print(text)
    if tables and (warning := per_class.scarcity_warning(tables[0].store)):
        stderr.print(warning)
