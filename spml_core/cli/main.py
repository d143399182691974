"""The entry point: gathers the commands, and turns a user's mistake into one line."""

import io
import sys
import tomllib
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from spml_core.cli import (
    annotators,
    answers,
    app,
    budget,
    datasets,
    downloads,
    elsewhere,
    features,
    jobs,
    labels,
    predict,
    results,
    simulate,
    sweep,
    train,
    upkeep,
)
from spml_core.cli.command import Command
from spml_core.cli.common import stderr
from spml_core.errors import UserError, explained
from spml_core.serving import DASHBOARD

spml = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
for module in (
    app,
    datasets,
    downloads,
    labels,
    features,
    train,
    sweep,
    results,
    elsewhere,
    jobs,
    upkeep,
    simulate,
    annotators,
    budget,
    answers,
    predict,
):
    for registered in module.commands.registered_commands:
        registered.cls = Command
    spml.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if not wanted:
        return
    try:
        version = metadata.version("spml-bias-lab")
    except metadata.PackageNotFoundError:  # a checkout that is not installed
        version = tomllib.loads((DASHBOARD / "pyproject.toml").read_text())["project"]["version"]
    print(f"spml {version}")
    raise typer.Exit


@spml.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """See what incomplete and biased labels do to a model. `spml` alone opens the dashboard."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack ± or a class's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with explained():
            sys.exit(spml(sys.argv[1:] or ["app"], prog_name="spml", standalone_mode=False))
    except UserError as error:
        _refuse(str(error))
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "spml"
        cause = error.format_message().rstrip(".")
        _refuse(f"{cause}{'' if cause.endswith(('?', '?)')) else '.'} See `{command} --help`.")
    except typer.Abort:
        sys.exit(1)


def _refuse(message: str) -> NoReturn:
    stderr.print("Error: " + " ".join(message.splitlines()))
    sys.exit(2)
