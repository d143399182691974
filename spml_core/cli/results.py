"""The commands that read runs: `spml results`, `compare`, `classes`, `export` and `report`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from spml_core.cli.common import (
    Json,
    Name,
    print_json,
    print_table,
    stderr,
    store_named,
    write_file,
)
from spml_core.errors import UserError, look_up
from spml_core.studies.runs import comparison, per_class, results, run_details
from spml_core.studies.runs.observations import BASELINE, observe
from spml_core.studies.runs.table_formats import FORMATS
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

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
    store = store_named(name)
    runs = results.find_study(store, study)[1] if study else store.all(Run)
    if not runs:
        stderr.print(f"{name} has no runs yet. Try: spml train {name}")
    print_runs(store, runs, format, as_json=as_json)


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
    table = results.find_table(store_named(name), study, full_fraction)
    if ":" not in first or ":" not in second:
        raise UserError("Name each cell as LOSS:BIAS, such as an:size.")
    cells = [table.require(*cell.split(":", 1)) for cell in (first, second)]
    difference = comparison.compare(table.store, *cells)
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
    table = results.find_table(store_named(name), study, full_fraction)
    store, runs = table.store, table.require(loss, bias)
    if missed:
        look_up("class", missed, dict.fromkeys(store.dataset.classes))
        shown = per_class.missed_images(store, runs[0], missed).drop(columns="row")
    else:
        shown = per_class.class_table(store, runs, table.cell(loss, BASELINE))
    (print_json if as_json else print_table)(shown)


@commands.command()
def export(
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
    table = results.find_table(store_named(name), study, full_fraction)
    by_seed = {str(run.spec.seed): run for run in table.require(loss, bias)}
    run = look_up("seed", str(seed), by_seed)
    if scores:
        write_file(scores, run_details.scores_csv(table.store, run))
    if weights:
        write_file(weights, run_details.weights_npz(table.store, run))


@commands.command()
def report(
    name: Name,
    out: Annotated[Path | None, typer.Option(help="By default NAME-report.html.")] = None,
) -> None:
    """Write a dataset's study as one HTML file that needs nothing else."""
    from spml_core.report.html import render

    write_file(out or Path(f"{name}-report.html"), render(store_named(name)))


def print_runs(store: Store, runs: Sequence[Run], format: str = "table", *, as_json: bool) -> None:
    if as_json:
        print_json([results.describe_run(run) for run in runs])
        return
    for index, table in enumerate(results.all_tables(store, runs)):
        text = FORMATS[format](table.cells, table.caption)
        if format == "csv":  # one file, with one header
            print(text.partition("\n")[2] if index else text, end="")
            continue
        if format == "table":
            found = observe(table.cells)
            lines = [" ".join(pair) for pair in found.sentences.items()] if found else []
            text += "".join(f"{line}\n" for line in [*lines, table.edge_warning()] if line)
        print(text)
    if runs and (warning := per_class.scarcity_warning(store)):
        stderr.print(warning)
