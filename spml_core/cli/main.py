"""The entry point: gathers the commands, and turns a user's mistake into one line."""

import sys

import typer

from spml_core.cli import annotators, datasets, features, jobs, labels, results, simulate, train
from spml_core.cli.common import stderr
from spml_core.errors import UserError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for module in (datasets, labels, features, train, results, jobs, simulate, annotators):
    app.add_typer(module.commands)


def main() -> None:
    try:
        app()
    except UserError as error:
        stderr.print("Error: " + " ".join(str(error).splitlines()))
        sys.exit(2)
