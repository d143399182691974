"""The entry point: gathers the commands, and turns a user's mistake into one line."""

import io
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from spml_core.cli.index import INDEX, MODULES
from spml_core.errors import UserError, explained


def application(*names: str) -> typer.Typer:
    """Build `spml` with these commands loaded. The others are only listed, which is quicker."""
    spml = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    spml.callback()(_options)
    loaded = {MODULES[name] for name in names if name in MODULES}
    for heading, entries in INDEX.items():
        for name, module, line in entries:
            if module not in loaded:
                spml.command(name, help=line, rich_help_panel=heading)(lambda: None)
    for module in loaded:
        from spml_core.cli.command import Command

        commands = import_module(f"spml_core.cli.{module}").commands
        for registered in commands.registered_commands:
            registered.cls = Command
        spml.add_typer(commands)
    return spml


def _print_version(wanted: bool) -> None:
    if not wanted:
        return
    import tomllib
    from importlib import metadata

    from spml_core.serving import DASHBOARD

    try:
        version = metadata.version("spml-bias-lab")
    except metadata.PackageNotFoundError:  # a checkout that is not installed
        version = tomllib.loads((DASHBOARD / "pyproject.toml").read_text())["project"]["version"]
    print(f"spml {version}")
    raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """See what incomplete and biased labels do to a model. `spml` alone opens the dashboard."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # its encoding may lack ± or a class's letters
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] or ["app"]
    spml = application(next((word for word in arguments if not word.startswith("-")), ""))
    try:
        with explained():
            sys.exit(spml(arguments, prog_name="spml", standalone_mode=False))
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
    print("Error: " + " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)
