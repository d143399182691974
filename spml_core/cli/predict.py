"""The commands that train and use the current model."""

from pathlib import Path
from typing import Annotated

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
from spml_core.cli.jobs import CommandLab, Detach, Foreground, Scheduler
from spml_core.cli.results import StudyTitle
from spml_core.pipeline.runs import records
from spml_core.tagging import review
from spml_core.tagging.answers.team_bias import describe_bias
from spml_core.text import counted, to_csv

commands = typer.Typer()

RunKey = Annotated[
    str | None, typer.Option(metavar="KEY", help="One run, by its key in `results --json`.")
]


@commands.command()
def predict(
    name: Name,
    photos: Annotated[list[Path], typer.Argument(help="Photographs, or folders of them.")],
    run: RunKey = None,
    out: Annotated[
        Path | None, Writes(".csv"), typer.Option(help="Write the result to this CSV file.")
    ] = None,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Tag new photographs, by default with the run that did best on validation."""
    found = CommandLab(foreground=foreground).predict(name, photos, run=run)
    for line in (f"Model: {found.about}", *found.warnings, *found.problems.values()):
        tell(line)
    tell(found.describe())
    if out:
        write_file(out, to_csv(found.table()))
    if as_json:
        print_json(found.records())
    elif not out:
        for record in found.records():
            labels = (f"{label} {record['scores'][label]:.2f}" for label in record["labels"])
            print(f"{record['file_name']}: {', '.join(labels) or '-'}")


@commands.command()
def quality(name: Name, run: RunKey = None, as_json: Json = False) -> None:
    """How far to trust a model's tags, what the answers gained, and what your labels leave out."""
    lab = Lab()
    found = lab.quality(name, run=run)
    bias = lab.team_bias(name, run=found.run)
    if as_json:
        history = lab.quality_history(name, run=found.run)
        print_json(vars(found) | {"history": history, "team_bias": bias})
        return
    print_quality(lab, name, found.run)
    if len(bias):
        print(describe_bias(bias))


def print_quality(lab: Lab, name: str, run: str) -> None:
    found, history = lab.quality(name, run=run), lab.quality_history(name, run=run)
    print(f"Run {run}: {found.title}.\n{found.describe()}")
    if len(history) > 1:
        print_table(history.dropna(axis=1, how="all"))


@commands.command()
def complete(
    name: Name,
    out: Annotated[Path, Writes(".csv"), typer.Option(help="The CSV file to write.")],
    run: RunKey = None,
    as_json: Json = False,
) -> None:
    """Export the dataset's labels as a model completes them, marking which are the model's."""
    table = Lab().completed_labels(name, run=run)
    write_file(out, to_csv(table))
    counts = {source: (table["source"] == source).sum() for source in ("given", "answer", "model")}
    if as_json:
        print_json(counts)
    else:
        print(
            f"{counted(len(table), 'label')}: {counts['given']:,} given, {counts['answer']:,} from "
            f"answers, and {counts['model']:,} model-labelled."
        )


@commands.command("model")
def export_model(
    name: Name,
    out: Annotated[Path, Writes(".npz"), typer.Option(help="The .npz file to write.")],
    run: RunKey = None,
    as_json: Json = False,
) -> None:
    """Save a model as one file with its classes and thresholds, for use with no workspace."""
    lab = Lab()
    found = lab.quality(name, run=run)
    write_file(out, lab.model_file(name, run=found.run))
    if as_json:
        print_json(found)
    else:
        print(f"{found.title}.\n{found.describe()}")


@commands.command("review")
def review_labels(
    name: Name,
    out: Annotated[
        Path | None, Writes(".csv"), typer.Option(help="Write the list to this CSV file.")
    ] = None,
    length: Annotated[int, typer.Option(help="How many labels to list.")] = review.LENGTH,
    per_class: Annotated[
        int | None, typer.Option(help="List so many of each class instead. A model gains more.")
    ] = None,
    loss: Annotated[str | None, typer.Option(help="Only runs of this loss.")] = None,
    bias: Annotated[str | None, typer.Option(help="Only runs on this bias.")] = None,
    seed: Annotated[int | None, typer.Option(help="Only runs of this seed.")] = None,
    full_fraction: Annotated[float | None, typer.Option(help="Only runs of this share.")] = None,
    study: StudyTitle = None,
    run: RunKey = None,
    as_json: Json = False,
) -> None:
    """Rank the training labels most probably missing, for annotators to check."""
    found = Lab().review(
        name,
        length,
        per_class=per_class,
        study=study,
        run=run,
        loss=loss,
        bias=bias,
        seed=seed,
        full_fraction=full_fraction,
    )
    tell(f"From {found.title}.")
    if out:
        write_file(out, to_csv(found.for_annotators()))
    if as_json:
        counts = {"unknown": found.unknown, "missing": found.missing}
        lists = {"precision": found.precision(), "labels": found.table}
        print_json({"run": records.describe_run(found.run)} | counts | lists)
        return
    print(found.describe() + " Synthetic data." * found.synthetic)
    if not out:
        print_table(found.table.head(20), decimals=3)
        tell("For the whole list, give --out FILE.")


@commands.command()
def retrain(
    name: Name,
    run: RunKey = None,
    model: Annotated[
        str | None, typer.Option(help="Start anew with linear, regions or regions-names.")
    ] = None,
    plugin: PluginFile = None,
    scheduler: Scheduler = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Train one model on the labels and the newest answers: the last one again, or a first one."""
    lab = CommandLab(plugin, detach, foreground, as_json)
    key = lab.retrain(name, run=run, model=model, scheduler=scheduler)
    if as_json:
        print_json(lab.quality(name, run=key))
    else:
        print_quality(lab, name, key)
