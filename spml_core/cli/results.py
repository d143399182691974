"""`spml results`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from spml_core.cli.common import Json, Name, print_json, stderr, store_named
from spml_core.errors import look_up
from spml_core.lab import results
from spml_core.lab.table_formats import FORMATS, caption
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store

commands = typer.Typer()

StudyTitle = Annotated[
    str | None,
    typer.Option("--study", help="Features and protocol, as a table's caption gives them."),
]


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


def print_runs(store: Store, runs: Sequence[Run], format: str = "table", *, as_json: bool) -> None:
    if as_json:
        print_json([results.describe_run(run) for run in runs])
        return
    tables = []
    for title, study_runs in results.by_study(store, runs).items():
        table = results.run_table(study_runs)
        for fraction in results.fractions(table):
            summary = results.cells(results.at_fraction(table, fraction))
            text = caption(store.name, store.dataset.synthetic, title, fraction)
            tables.append(FORMATS[format](summary, text))
    if format == "csv":  # one file, with one header
        print("".join(tables[:1] + [table.partition("\n")[2] for table in tables[1:]]), end="")
    else:
        print("\n".join(tables), end="")
