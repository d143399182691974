"""The entry point: lists the commands, loads the one that is called, and reports mistakes."""

import io
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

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


# For each heading: a command's name, its module, and its line.
INDEX = {
    "Start": [
        ("app", "app", "Open the dashboard. `spml` alone does the same."),
        ("add", "datasets", "Add your own dataset."),
        ("update", "datasets", "Take in new photographs and changed labels."),
        ("edit-classes", "datasets", "Add, rename, merge or drop classes."),
        ("download", "datasets", "Download COCO."),
        ("list", "listing", "List the datasets."),
        ("show", "datasets", "Summarise a dataset, or show one image."),
        ("features", "datasets", "Extract or import features."),
    ],
    "Study label bias": [
        ("biases", "labels", "List the biases that a dataset can supply."),
        ("labels", "labels", "Draw, import or export label sets."),
        ("train", "train", "Train models; by default, the paper's table."),
        ("results", "results", "Print the tables of results."),
        ("compare", "results", "Test the gap between two cells."),
        ("classes", "results", "Show which classes suffer."),
        ("names", "results", "Show which class names a run trusted."),
        ("heatmap", "results", "Show where a run sees a class."),
        ("simulate", "missing", "Leave positives unlabelled in synthetic data."),
        ("sweep", "missing", "Leave positives unlabelled in a dataset."),
        ("annotators", "labels", "Find out which bias people have."),
        ("vocabulary", "labels", "Edit the words that match captions to classes."),
    ],
    "Publish your own method": [
        ("arrays", "train", "Write features and labels, to train on elsewhere."),
        ("scores", "train", "Add scores that were made elsewhere."),
        ("figure", "results", "Write one figure."),
        ("export", "results", "Write a run's scores or weights."),
        ("report", "results", "Write everything as one HTML file."),
    ],
    "Tag your own photographs": [
        ("ask", "tagging", "Get the questions that are most worth answering."),
        ("pilot", "answers", "Choose images to label fully."),
        ("review", "tagging", "List the labels most probably missing."),
        ("answers", "answers", "Take back a filled-in sheet, or undo answers."),
        ("retrain", "tagging", "Train on the labels and the newest answers."),
        ("choose-model", "tagging", "Make another run the current model."),
        ("quality", "tagging", "Estimate how good a model's labels are."),
        ("thresholds", "tagging", "Set a precision or recall target for a class."),
        ("predict", "tagging", "Tag new photographs."),
        ("complete", "tagging", "Export the labels as a model completes them."),
        ("model", "tagging", "Save a model as one file."),
        ("budget", "budget", "Price further labels against what they gain."),
    ],
    "Keep the workspace": [
        ("jobs", "jobs", "List, cancel or retry background jobs."),
        ("stored", "upkeep", "List what was made from a dataset."),
        ("remove", "upkeep", "Move a dataset, or some of that, to the trash."),
        ("restore", "upkeep", "Bring it back."),
        ("trash", "upkeep", "List or empty the trash."),
        ("repair", "upkeep", "Make damaged or deleted files again."),
    ],
}
MODULES = {name: module for entries in INDEX.values() for name, module, _ in entries}
