"""`spml add`, `list` and `show`."""

from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    print_json,
    print_table,
)
from spml_core.cli.labels import DistanceExponent, FrequencySource, SizeExponent
from spml_core.errors import UserError
from spml_core.lab import Lab
from spml_core.studies.datasets.summary import Summary
from spml_core.studies.labels.biases import BiasOptions
from spml_core.text import counted, listed

commands = typer.Typer()


@commands.command()
def add(
    name: Annotated[str, typer.Argument(help="What to call it.")],
    path: Annotated[
        Path | None,
        typer.Argument(help="An annotation file, folder or zip. Leave it out to move --images."),
    ] = None,
    test: Annotated[Path | None, typer.Option(help="Annotations of the test split.")] = None,
    images: Annotated[Path | None, typer.Option(help="Where the photographs are.")] = None,
    captions: Annotated[list[Path] | None, typer.Option(help="A COCO captions file.")] = None,
    spotting: Annotated[Path | None, typer.Option(help="Object-spotting clicks.")] = None,
    frequencies: Annotated[Path | None, typer.Option(help="A CSV of class and weight.")] = None,
    single_positives: Annotated[
        Path | None,
        typer.Option(help="A CSV of one class for each image; PATH is then your labelled pilot."),
    ] = None,
    encoding: Annotated[str | None, typer.Option(help="Of the text, such as cp1250.")] = None,
    as_json: Json = False,
) -> None:
    """Add a dataset. Its format is detected, and its files are only read.

    The same dataset again updates its photographs and side files, and keeps its results.
    """
    if path is None:
        if images is None or test or captions or spotting or frequencies or single_positives:
            raise UserError("Give PATH, the annotation file, folder or zip: spml add NAME PATH.")
        print_summary(Lab().relocate(name, images), as_json)
        return
    Lab().add(
        name,
        path,
        test=test,
        images=images,
        captions=captions,
        spotting=spotting,
        frequencies=frequencies,
        single_positives=single_positives,
        encoding=encoding,
    )
    print_summary(Lab().summary(name), as_json)


@commands.command("list")
def list_datasets(as_json: Json = False) -> None:
    """List the datasets."""
    (print_json if as_json else print_table)(Lab().dataset_table())


@commands.command()
def show(
    name: Name,
    image: Annotated[str | None, typer.Option(help="An image's id or file name.")] = None,
    frequency_source: FrequencySource = None,
    size_exponent: SizeExponent = BiasOptions.size_exponent,
    distance_exponent: DistanceExponent = BiasOptions.distance_exponent,
    plugin: PluginFile = None,
    as_json: Json = False,
) -> None:
    """Summarise a dataset, or show one image's labels, boxes and selection probabilities."""
    if image is None:
        print_summary(Lab().summary(name), as_json)
        return
    picture = Lab(plugin=plugin).image(
        name,
        image,
        frequency_source=frequency_source,
        size_exponent=size_exponent,
        distance_exponent=distance_exponent,
    )
    if as_json:
        print_json(picture)
        return
    print(f"Split: {picture.split}")
    for state, classes in picture.labels.items():
        print(f"{state.capitalize()}: {listed(classes, 20) or 'none'}")
    for box in picture.boxes:
        print(f"{box['class']}: x, y, w, h = " + ", ".join(f"{value:g}" for value in box["xywh"]))
    if not (table := pd.DataFrame(picture.probabilities)).empty:
        print_table(table.reset_index(names="P(class)"), decimals=3)


def print_summary(summary: Summary, as_json: bool) -> None:
    if as_json:
        print_json(vars(summary) | {"warnings": list(map(str, summary.warnings))})
        return
    print(summary.name + (" (synthetic)" if summary.synthetic else ""))
    print(
        f"{counted(summary.images, 'image')} ({summary.photographs:,} with a photograph), "
        f"{counted(summary.boxes, 'box', 'boxes')}, "
        f"{summary.classes_per_image:.2f} classes an image"
    )
    print(f"{counted(len(summary.classes), 'class', 'classes')}: {listed(summary.classes, 10)}")
    print("Splits: " + ", ".join(f"{name} {size:,}" for name, size in summary.splits.items()))
    for note in summary.warnings:
        print(f"Note: {note}")
