"""`spml annotators`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    print_json,
    print_table,
    read_plugin,
    stderr,
    store_named,
    write_file,
)
from spml_core.errors import UserError
from spml_core.studies.annotators import people as annotators
from spml_core.studies.annotators import saving
from spml_core.studies.annotators.people import AnnotatorStudy, People
from spml_core.studies.labels import evidence
from spml_core.studies.labels.biases import BiasOptions
from spml_core.text import counted
from spml_core.workspace.label_sets import imported_sets
from spml_core.workspace.store import Store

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
    """Score the bias models against what people named first."""
    store = store_named(name)
    target = store_named(save_for) if save_for else None
    people = _people(store, pilot)
    study = annotators.study(people, BiasOptions(plugin=read_plugin(plugin)))
    if target:
        saved = saving.save_fit(people, target)
        stderr.print(f"On {target.name}, fitted is now {saving.describe_fit(saved)}.")
    if as_json:
        print_json(_as_json(study))
    else:
        _print(study)


@commands.command("vocabulary")
def edit_vocabulary(
    name: Name,
    out: Annotated[Path | None, typer.Option(help="Write the vocabulary here, to edit.")] = None,
    use: Annotated[Path | None, typer.Option(help="Use this edited copy from now on.")] = None,
    reset: Annotated[bool, typer.Option("--reset", help="Go back to the built-in one.")] = False,
) -> None:
    """Show or replace the words by which a dataset's captions are matched to its classes."""
    store = store_named(name)
    if use and reset:
        raise UserError("Give --use or --reset, not both.")
    if use or reset:
        evidence.set_vocabulary(store, use)
        stderr.print(f"{name} now uses {use or 'the built-in vocabulary'}.")
    elif not out:
        print(evidence.vocabulary_text(store), end="")
    if out:
        write_file(out, evidence.vocabulary_text(store))


def _people(store: Store, pilot: str | None) -> People:
    if pilot is None:
        if store.dataset.captions is None:
            raise UserError(
                f"{store.name} has no captions. Add it again with --captions, "
                "or give your annotators' answers with --pilot."
            )
        return annotators.captioners(store)
    if pilot in imported_sets(store):
        return annotators.pilot(store, pilot)
    people, report = annotators.pilot_from_file(store, Path(pilot).expanduser())
    for line in report:
        stderr.print(line)
    return people


def _as_json(study: AnnotatorStudy) -> dict[str, Any]:
    fit = study.fit
    return {
        "source": study.people.source,
        "proxy": study.people.proxy,
        "answers": study.answers,
        "coverage": study.coverage,
        "scored_images": study.scored_images,
        "scored_answers": study.scored_answers,
        "models": study.models.set_index("bias").to_dict("index"),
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
    print_table(study.models, decimals=3)
    if study.fit:
        print(f"fitted: {saving.describe_fit(study.fit)}.")
    for note in study.notes:
        print(note)
    if study.people.proxy:
        print("Captions are a proxy: word order also follows grammar.")
