"""The commands that read runs: `spml results`, `compare`, `classes`, `figure` and others."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from spml_core.cli.common import (
    Json,
    Name,
    Writes,
    guard_outputs,
    open_dataset,
    print_json,
    print_table,
    tell,
    write_file,
)
from spml_core.errors import UserError, look_up
from spml_core.pipeline.runs.explanations import (
    HEAT_MAP_LIMITS,
    checked_names,
    find_able_run,
    find_heat_map,
    name_trust,
)
from spml_core.pipeline.runs.records import (
    describe_runs,
    runs_by_version,
    score_table,
    truth_table,
    weights_npz,
)
from spml_core.studies.results import comparison, per_class
from spml_core.studies.results.export import FORMATS, format_table, table_commands
from spml_core.studies.results.figures import KINDS, as_page, draw
from spml_core.studies.results.table import (
    MEASURES,
    ResultTable,
    arrange,
    find_table,
    stored_tables,
)
from spml_core.text import as_list, to_plain_csv

commands = typer.Typer()

StudyTitle = Annotated[
    str | None,
    typer.Option("--study", help="A study's title, as a table's caption gives it."),
]
Fraction = Annotated[float, typer.Option("--full-fraction", help="The fully labelled share.")]
Row = Annotated[str, typer.Option("--loss", help="A row of the results table.")]
Column = Annotated[str, typer.Option("--bias", help="A column of the results table.")]
Measure = Annotated[str, typer.Option(help=f"One of: {', '.join(MEASURES)}.")]
Rows = Annotated[list[str] | None, typer.Option(help="Only these rows, in this order.")]
Rename = Annotated[
    list[str] | None, typer.Option(metavar="ROW=NAME", help="Rename a row. May be repeated.")
]
RunKey = Annotated[
    str | None,
    typer.Option(
        metavar="KEY", help="From `spml results --json`. By default, the newest suitable run."
    ),
]


@commands.command("results")
def show_results(
    name: Name,
    format: Annotated[str, typer.Option(help="table, csv, markdown or latex.")] = "table",
    study: StudyTitle = None,
    full_fraction: Annotated[
        float | None, typer.Option(help="Only the table of this fully labelled share.")
    ] = None,
    measure: Measure = "map",
    rows: Rows = None,
    rename: Rename = None,
    repeat: Annotated[
        bool, typer.Option("--commands", help="Print the commands that repeat each table.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print mean and deviation over seeds, in a table for each study."""
    look_up("format", format, FORMATS)
    store = open_dataset(name)
    tables = stored_tables(store, study)
    if not tables:
        tell(f"{name} has no runs yet. Try: spml train {name}")
        if as_json:
            print_json([])
        return
    if full_fraction is not None:
        shares = dict.fromkeys(f"{table.full_fraction:g}" for table in tables)
        look_up("full fraction", share := f"{full_fraction:g}", shares)
        tables = [table for table in tables if f"{table.full_fraction:g}" == share]
    tables = arrange(tables, measure, rows or (), _new_names(rename))
    if repeat:
        lines = [line for table in tables for line in table_commands(table, format)]
        print_json(lines) if as_json else print(*lines, sep="\n")
    elif as_json:
        runs = describe_runs(runs_by_version(store, study))
        if rows or full_fraction is not None:
            runs = runs[runs["key"].isin([key for table in tables for key in table.frame["key"]])]
        print_json(runs)
    else:
        print_tables(tables, format)


@commands.command()
def compare(
    name: Name,
    first: Annotated[str, typer.Argument(metavar="LOSS:BIAS", help="A cell, such as an:size.")],
    second: Annotated[str, typer.Argument(metavar="LOSS:BIAS", help="The cell to subtract.")],
    study: StudyTitle = None,
    full_fraction: Fraction = 0,
    as_json: Json = False,
) -> None:
    """Print the difference between two cells, with an interval over seeds and test images."""
    table = find_table(open_dataset(name), study, full_fraction)
    cells = [table.cell(*table.find(cell)) for cell in (first, second)]
    difference = comparison.compare(table.store, *cells)
    if as_json:
        print_json(asdict(difference))
    else:
        print(f"{first} minus {second}: {difference.verdict()}")
        if note := table.scoring_note:
            tell(note)


@commands.command()
def classes(
    name: Name,
    loss: Row = "an",
    bias: Column = "size",
    missed: Annotated[
        str | None, typer.Option(metavar="CLASS", help="List the test images that it misses.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="LOSS:BIAS", help="By default the row's uniform cell.")
    ] = None,
    study: StudyTitle = None,
    full_fraction: Fraction = 0,
    as_json: Json = False,
) -> None:
    """Compare each class's AP between two cells, beside its size and its share of labels kept."""
    table = find_table(open_dataset(name), study, full_fraction)
    if missed:
        run = table.run(loss, bias)
        shown = per_class.missed_images(table.store, run, missed).drop(columns="row")
    else:
        other = table.find(against) if against else None
        shown = per_class.compare_classes(table, (loss, bias), other)
    if as_json:
        print_json(shown)
    else:
        print_table(shown.drop(columns="uniform_ap", errors="ignore"))
        if note := table.scoring_note:
            tell(note)


@commands.command()
def figure(
    name: Name,
    kind: Annotated[str, typer.Argument(help=f"One of: {', '.join(KINDS)}.")],
    out: Annotated[
        Path,
        Writes(".html", ".json"),
        typer.Option(help="An .html page that saves it as SVG, or Plotly .json."),
    ],
    cells: Annotated[
        list[str] | None, typer.Option(metavar="LOSS:BIAS,..", help="For curves and classes.")
    ] = None,
    class_name: Annotated[str | None, typer.Option("--class", help="Curves of one class.")] = None,
    seeds: Annotated[str, typer.Option(help="Curves of these seeds alone.")] = "",
    measure: Measure = "map",
    rows: Rows = None,
    rename: Rename = None,
    study: StudyTitle = None,
    full_fraction: Fraction = 0,
) -> None:
    """Write one figure of a results table."""
    table = find_table(open_dataset(name), study, full_fraction)
    (shown,) = arrange([table], measure, rows or (), _new_names(rename))
    drawn = draw(shown, kind, shown.named(cells or ()), class_name, as_list("--seeds", seeds, int))
    write_file(out, drawn.to_json() if out.suffix.lower() == ".json" else as_page(drawn, out.stem))


@commands.command()
def export(
    context: typer.Context,
    name: Name,
    loss: Row = "an",
    bias: Column = "uniform",
    seed: Annotated[int, typer.Option(help="The run's seed.")] = 0,
    scores: Annotated[
        Path | None, Writes(".csv"), typer.Option(help="A .csv of each test image's logits.")
    ] = None,
    weights: Annotated[
        Path | None, Writes(".npz"), typer.Option(help="An .npz of the trained layer.")
    ] = None,
    study: StudyTitle = None,
    full_fraction: Fraction = 0,
) -> None:
    """Write one run's weights, or its test scores with the true labels in NAME.labels.csv."""
    if not (scores or weights):
        raise UserError("Say what to write: --scores FILE.csv, --weights FILE.npz, or both.")
    labels = scores and scores.parent / f"{scores.stem}.labels.csv"
    guard_outputs(context, scores, labels, weights)
    table = find_table(open_dataset(name), study, full_fraction)
    run = table.run(loss, bias, seed)
    if scores and labels:
        write_file(scores, to_plain_csv(score_table(table.store, run)))
        write_file(labels, to_plain_csv(truth_table(table.store)))
    if weights:
        write_file(weights, weights_npz(table.store, run))


@commands.command()
def report(
    context: typer.Context,
    name: Name,
    out: Annotated[
        Path | None, Writes(".html", ".htm"), typer.Option(help="By default NAME-report.html.")
    ] = None,
) -> None:
    """Write a dataset's study as one HTML file that needs nothing else."""
    from spml_core.studies.results.report import render  # only this command needs Jinja

    guard_outputs(context, out := out or Path(f"{name}-report.html"))
    write_file(out, render(open_dataset(name)))


@commands.command()
def names(name: Name, run: RunKey = None, as_json: Json = False) -> None:
    """List the class names that a run of `regions-names` trusted."""
    trust = name_trust(*find_able_run(open_dataset(name), run, checked_names))
    (print_json if as_json else print_table)(trust)


@commands.command()
def heatmap(
    name: Name,
    image: Annotated[str, typer.Option(metavar="ID", help="An image's id or file name.")],
    class_name: Annotated[str, typer.Option("--class", help="The class to look for.")],
    run: RunKey = None,
    as_json: Json = False,
) -> None:
    """Print where a run finds a class, as probabilities on a grid over the photograph."""
    heat = find_heat_map(open_dataset(name), run, image, class_name)
    if as_json:
        print_json(heat)
    else:
        print_table(pd.DataFrame(heat))
        tell(HEAT_MAP_LIMITS)


def print_tables(tables: Sequence[ResultTable], format: str = "table") -> None:
    for index, table in enumerate(tables):
        text = format_table(table, format)
        if format == "csv":  # one file, with one header
            print(text.partition("\n")[2] if index else text, end="")
        else:
            print(text)
    warnings = (per_class.scarcity_warning(table.store) for table in tables)
    for warning in filter(None, dict.fromkeys(warnings)):
        tell(warning)


def _new_names(given: Sequence[str] | None) -> dict[str, str]:
    for text in given or ():
        if "=" not in text:
            raise UserError(f"--rename takes ROW=NAME, such as 'an=Assume negative'; not {text!r}.")
    return {row.strip(): new for row, _, new in (text.partition("=") for text in given or ())}
