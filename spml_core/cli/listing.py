"""`spml list`. It is called often, so it does without `Lab`, which loads every study."""

import typer

from spml_core.cli.common import Json, print_json
from spml_core.pipeline.datasets.summary import LISTED, list_datasets
from spml_core.workspace.workspace import Workspace

commands = typer.Typer()


@commands.command("list")
def show_datasets(as_json: Json = False) -> None:
    """List the datasets."""
    rows = list_datasets(Workspace())
    if as_json:
        print_json(rows)
        return
    lines = [LISTED, *(["-" if v is None else str(v) for v in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
