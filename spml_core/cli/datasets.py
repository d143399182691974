"""`spml add`, `list` and `show`."""

from pathlib import Path
from typing import Annotated, Any

import pandas as pd
import typer

from spml_core.api.lab import Lab
from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    print_json,
    print_table,
)
from spml_core.cli.labels import DistanceExponent, FrequencySource, SizeExponent
from spml_core.errors import UserError
from spml_core.pipeline.datasets.preview import Preview
from spml_core.pipeline.datasets.summary import Summary
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.readers.formats.registry import FORMATS
from spml_core.text import counted, listed

commands = typer.Typer()


def _of_table(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel="How to read a table")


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
    format: Annotated[str | None, typer.Option(help=f"One of {', '.join(FORMATS)}.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Of the text, such as cp1250.")] = None,
    class_level: Annotated[
        int | None,
        typer.Option(
            help="Which level of folders or keywords names the class: 1 is the top, -1 the deepest."
        ),
    ] = None,
    no_class: Annotated[
        list[str] | None,
        typer.Option(help='A folder, label or keyword that means "none of these".', metavar="NAME"),
    ] = None,
    image_column: Annotated[str | None, _of_table("A heading, or a number from 1.", "C")] = None,
    label_column: Annotated[
        list[str] | None, _of_table("Names classes; `none` if each class has a column.", "C,..")
    ] = None,
    value_column: Annotated[str | None, _of_table("Says if a row's class is present.", "C")] = None,
    split_column: Annotated[str | None, _of_table("Holds your split; or `none`.", "C")] = None,
    test_value: Annotated[list[str] | None, _of_table("Marks the test split.", "V,..")] = None,
    val_value: Annotated[list[str] | None, _of_table("Marks the validation split.", "V,..")] = None,
    separator: Annotated[list[str] | None, _of_table("Between labels; or `none`.", "S")] = None,
    absent: Annotated[list[str] | None, _of_table("Values for absent, or `empty`.", "V,..")] = None,
    unknown: Annotated[list[str] | None, _of_table("Values for unknown.", "V,..")] = None,
    ignore: Annotated[list[str] | None, _of_table("Columns and classes.", "NAME,..")] = None,
    complete: Annotated[
        bool | None,
        typer.Option("--complete/--incomplete", help="A class not listed is absent, or unknown."),
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Show the result; add nothing.")
    ] = False,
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
    lists = {"label_column": label_column, "test_value": test_value, "ignore": ignore}
    lists |= {"absent": absent, "unknown": unknown, "val_value": val_value, "no_class": no_class}
    options: dict[str, Any] = {
        "test": test,
        "images": images,
        "captions": captions,
        "spotting": spotting,
        "frequencies": frequencies,
        "single_positives": single_positives,
        "format": format,
        "encoding": encoding,
        "class_level": class_level,
        "image_column": image_column,
        "value_column": value_column,
        "split_column": split_column,
        "separator": separator,
        "complete": complete,
    } | {option: ",".join(given) for option, given in lists.items() if given}
    if preview:
        _print_preview(Lab().preview(path, **options), as_json)
        return
    Lab().add(name, path, **options)
    print_summary(Lab().summary(name), as_json)


def _print_preview(preview: Preview, as_json: bool) -> None:
    if preview.summary is None or preview.counts is None:
        raise preview.problem or AssertionError
    if as_json:
        print_json(_as_json(preview.summary) | {"counts": preview.counts})
        return
    if preview.proposal:
        print_table(preview.proposal.first_rows)
    print_summary(preview.summary, as_json)
    print_table(preview.counts)


def _as_json(summary: Summary) -> dict[str, Any]:
    return vars(summary) | {"warnings": list(map(str, summary.warnings))}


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
        print_json(_as_json(summary))
        return
    print(summary.name + (" (synthetic)" if summary.synthetic else ""))
    print(
        f"{counted(summary.images, 'image')} ({summary.photographs:,} with a photograph), "
        f"{counted(summary.boxes, 'box', 'boxes')}, "
        f"{summary.classes_per_image:.2f} classes an image"
    )
    print(f"{counted(len(summary.classes), 'class', 'classes')}: {listed(summary.classes, 10)}")
    print("Splits: " + ", ".join(f"{name} {size:,}" for name, size in summary.splits.items()))
    if summary.unknown_labels:
        print(f"Unknown labels: {summary.unknown_labels:,}")
    for note in summary.warnings:
        print(f"Note: {note}")
