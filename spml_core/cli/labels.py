"""`spml labels`, and the bias options that other commands share."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Annotated
from zipfile import ZipFile

import typer

from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    comma_list,
    full_path,
    print_json,
    print_table,
    stderr,
    write_file,
)
from spml_core.errors import UserError
from spml_core.lab import Lab
from spml_core.studies.labels.biases import BiasOptions
from spml_core.studies.labels.label_exports import title
from spml_core.studies.labels.making import remarks
from spml_core.studies.labels.survival import FEW
from spml_core.text import counted, listed

commands = typer.Typer()

_SUFFIXES = (".csv", ".json", ".npy", ".zip")
FrequencySource = Annotated[
    str | None,
    typer.Option(
        "--frequency-source",
        help="Where semantic takes f_i from: spotting, table or captions. "
        "By default, the first of these that the dataset has.",
    ),
]
SizeExponent = Annotated[
    float, typer.Option("--size-exponent", help="a in custom's weight, area^a / distance^b.")
]
DistanceExponent = Annotated[
    float, typer.Option("--distance-exponent", help="b in custom's weight, area^a / distance^b.")
]


@commands.command("labels")
def make_labels(
    name: Name,
    bias: Annotated[str, typer.Option(help="One bias or several.")] = "uniform",
    seeds: Annotated[str, typer.Option("--seed", "--seeds", help="One seed or several.")] = "0",
    out: Annotated[
        Path | None,
        typer.Option(
            help="Write a .csv, a .json (COCO), a .npy, or a folder or .zip of the .npy files "
            "that the paper's code reads."
        ),
    ] = None,
    split: Annotated[
        str | None,
        typer.Option(help="The images in a .csv or .json: train (the default), val, test or all."),
    ] = None,
    from_csv: Annotated[
        Path | None, typer.Option(help="Import your own labels: an image and a class to a row.")
    ] = None,
    own_name: Annotated[
        str, typer.Option("--as", help="The name under which --bias finds the imported labels.")
    ] = "own",
    frequency_source: FrequencySource = None,
    size_exponent: SizeExponent = BiasOptions.size_exponent,
    distance_exponent: DistanceExponent = BiasOptions.distance_exponent,
    plugin: PluginFile = None,
    as_json: Json = False,
) -> None:
    """Draw or import label sets, and see what they leave of each class."""
    lab = Lab(plugin=plugin)
    names, numbers = comma_list("--bias", bias, str), comma_list("--seed", seeds, int)
    if out:
        _check_out(out, split, 1 if from_csv else len(names) * len(numbers))
    if from_csv:
        if out and full_path(out) == full_path(from_csv):
            raise UserError("--out would replace the file that --from-csv reads. Name another.")
        names = [own_name]
        for line in lab.import_labels(name, from_csv, own_name):
            stderr.print(line)
    found = lab.starvation(
        name,
        names,
        numbers,
        draw=True,
        frequency_source=frequency_source,
        size_exponent=size_exponent,
        distance_exponent=distance_exponent,
    )
    if out:
        _write(partial(lab.export_labels, name, found.label_sets[0].key), out, split or "train")
    if found.on_pilot:
        stderr.print("Positives are estimated from the pilot, as the full labels are unknown.")
    if as_json:
        print_json(found)
        return
    if not out:
        shown = ["bias", "class", "positives", "expected_labels", "drawn_labels", "drawn_share"]
        print_table(found.classes[shown].sort_values(["bias", "drawn_share"]))
    for label_set in found.label_sets:
        print(": ".join(filter(None, [title(label_set), remarks(label_set)])))
    for each, few in found.starved().groupby("bias"):
        print(
            f"{each} leaves {counted(len(few), 'class', 'classes')} with fewer than "
            f"{FEW} labels: {listed(few['class'].tolist(), 20)}"
        )


@commands.command("biases")
def list_biases(name: Name, plugin: PluginFile = None, as_json: Json = False) -> None:
    """List the biases, and what the dataset lacks for those that are unavailable."""
    offers = Lab(plugin=plugin).biases(name)
    if as_json:
        print_json(offers)
        return
    for offer in offers:
        reason = offer.unavailable and f"Unavailable. {offer.unavailable}"
        print(f"{offer.bias:17} {reason or offer.description}")


def _check_out(out: Path, split: str | None, label_sets: int) -> None:
    suffix = out.suffix.lower()
    if suffix not in (*_SUFFIXES, "") and not full_path(out).is_dir():
        raise UserError(f"--out takes a .csv, .json, .npy, .zip or a folder, not {out.name}.")
    if split and suffix not in (".csv", ".json"):
        raise UserError("--split is for .csv and .json. Arrays hold a whole annotation file.")
    if label_sets > 1:
        raise UserError("--out writes one label set. Give one bias and one seed.")


def _write(export: Callable[[str, str], bytes], out: Path, split: str) -> None:
    if out.suffix.lower() in _SUFFIXES:
        write_file(out, export(out.suffix.lower()[1:], split))
        return
    try:
        full_path(out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot make the folder {out}: {error.strerror}.") from error
    with ZipFile(BytesIO(export("zip", split))) as files:
        for file_name in files.namelist():
            write_file(out / file_name, files.read(file_name))
