"""`spml annotators`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from spml_core.api.lab import Lab
from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    Writes,
    print_json,
    print_table,
    tell,
    write_file,
)
from spml_core.errors import UserError
from spml_core.pipeline.labels.evidence import describe_fit
from spml_core.studies.annotators.people import AnnotatorStudy
from spml_core.text import counted

commands = typer.Typer()


@commands.command("annotators")
def score_annotators(
    name: Name,
    pilot: Annotated[
        str | None,
        typer.Option(
            help="In place of captions, a CSV of the one class that your annotators named in "
            "each image, or the name of an imported label set."
        ),
    ] = None,
    save_for: Annotated[
        str | None,
        typer.Option(help="Save the fit as the `fitted` bias of this dataset, or of another."),
    ] = None,
    plugin: PluginFile = None,
    as_json: Json = False,
) -> None:
    """Score the biases against what people named first."""
    study = Lab(plugin=plugin).annotators(name, pilot=pilot, save_for=save_for)
    for line in study.people.report:
        tell(line)
    if study.saved:
        tell(f"On {save_for}, fitted is now {describe_fit(study.saved)}.")
    if study.replaced and save_for:
        tell(
            f"The earlier fit ({describe_fit(study.replaced)}) is in the trash. "
            f"To go back to it: spml restore {shlex.quote(save_for)}"
        )
    if as_json:
        print_json(_as_json(study))
    else:
        _print(study)


@commands.command("vocabulary")
def edit_vocabulary(
    name: Name,
    out: Annotated[
        Path | None, Writes(".txt"), typer.Option(help="Write the vocabulary here, to edit.")
    ] = None,
    use: Annotated[Path | None, typer.Option(help="Use this edited copy from now on.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the built-in one.")] = False,
) -> None:
    """Show or replace the words by which a dataset's captions are matched to its classes."""
    if use and reset:
        raise UserError("Give --use or --reset, not both.")
    if use or reset:
        Lab().set_vocabulary(name, use)
        tell(f"{name} now uses {use or 'the built-in vocabulary'}.")
    elif not out:
        print(Lab().vocabulary(name), end="")
    if out:
        write_file(out, Lab().vocabulary(name))


def _as_json(study: AnnotatorStudy) -> dict[str, Any]:
    fit = study.fit
    return {
        "source": study.people.source,
        "proxy": study.people.proxy,
        "answers": study.answers,
        "coverage": study.coverage,
        "scored_images": study.scored_images,
        "scored_answers": study.scored_answers,
        "models": study.scores.set_index("bias").to_dict("index"),
        "fit": fit and fit.choice.exponents | {"source": fit.source, "images": fit.images},
        "classes": study.classes,
        "notes": study.notes,
    }


def _print(study: AnnotatorStudy) -> None:
    print(
        f"{study.coverage:.1%} of {counted(study.answers, 'answer')} in {study.people.source} "
        f"name a class of the image. Scores on {counted(study.scored_images, 'held-out image')} "
        "with two or more classes, with 95% intervals:"
    )
    print_table(study.scores, decimals=3)
    if study.fit:
        print(f"fitted: {describe_fit(study.fit)}.")
    for note in study.notes:
        print(note)
    if study.people.proxy:
        print("Captions are a proxy: word order also follows grammar.")
