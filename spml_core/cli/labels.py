"""`spml labels`, and the bias options that other commands share."""

from pathlib import Path
from typing import Annotated

import typer

from spml_core.cli.common import (
    Json,
    Name,
    PluginFile,
    comma_list,
    full_path,
    print_json,
    print_table,
    read_plugin,
    stderr,
    store_named,
    write_file,
)
from spml_core.errors import UserError
from spml_core.studies.labels import biases, label_exports, making, survival
from spml_core.studies.labels.biases import BiasOptions
from spml_core.text import counted, listed
from spml_core.workspace.label_sets import LabelSet
from spml_core.workspace.store import Store

commands = typer.Typer()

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
    store = store_named(name)
    options = BiasOptions(frequency_source, size_exponent, distance_exponent, read_plugin(plugin))
    names, numbers = comma_list("--bias", bias, str), comma_list("--seed", seeds, int)
    if out:
        _check_out(out, split, 1 if from_csv else len(names) * len(numbers))
    if from_csv:
        if out and full_path(out) == full_path(from_csv):
            raise UserError("--out would replace the file that --from-csv reads. Name another.")
        names = [own_name]
        for line in making.import_label_set(store, own_name, from_csv)[1]:
            stderr.print(line)
    made = making.label_sets(store, names, numbers, options)
    if out:
        _write(store, made[0], out, split or "train")
    table = survival.compare(store, names, numbers, options)
    if any(survival.beyond_pilot(store, label_set) for label_set in made):
        stderr.print("Positives are estimated from the pilot, as the full labels are unknown.")
    if as_json:
        print_json({"label_sets": made, "classes": table})
        return
    if not out:
        shown = ["bias", "class", "positives", "expected_labels", "drawn_labels", "drawn_share"]
        print_table(table[shown].sort_values(["bias", "drawn_share"]))
    for label_set in made:
        print(": ".join(filter(None, [label_exports.title(label_set), making.remarks(label_set)])))
    ranked = survival.fewest_first(table)
    for each, few in ranked[ranked["labels"] < survival.FEW].groupby("bias"):
        print(
            f"{each} leaves {counted(len(few), 'class', 'classes')} with fewer than "
            f"{survival.FEW} labels: {listed(few['class'].tolist(), 20)}"
        )


@commands.command("biases")
def list_biases(name: Name, plugin: PluginFile = None, as_json: Json = False) -> None:
    """List the biases, and what the dataset lacks for those that are unavailable."""
    options = BiasOptions(plugin=read_plugin(plugin))
    rows = [
        {
            "bias": bias,
            "description": biases.describe(bias, options),
            "unavailable": why and str(why),
        }
        for bias, why in biases.availability(store_named(name), options).items()
    ]
    if as_json:
        print_json(rows)
        return
    for row in rows:
        reason = f"Unavailable. {row['unavailable']}" if row["unavailable"] else None
        print(f"{row['bias']:17} {reason or row['description']}")


def _check_out(out: Path, split: str | None, label_sets: int) -> None:
    suffix = out.suffix.lower()
    if suffix not in (".csv", ".json", ".npy", ".zip", "") and not full_path(out).is_dir():
        raise UserError(f"--out takes a .csv, .json, .npy, .zip or a folder, not {out.name}.")
    if split and suffix not in (".csv", ".json"):
        raise UserError("--split is for .csv and .json. Arrays hold a whole annotation file.")
    if label_sets > 1:
        raise UserError("--out writes one label set. Give one bias and one seed.")


def _write(store: Store, label_set: LabelSet, out: Path, split: str) -> None:
    match out.suffix.lower():
        case ".csv":
            write_file(out, label_exports.as_csv(store, label_set, split))
        case ".json":
            write_file(out, label_exports.as_coco(store, label_set, split))
        case ".npy":
            write_file(out, label_exports.as_npy(store, label_set))
        case ".zip":
            write_file(out, label_exports.as_cole_zip(store, label_set))
        case _:
            try:
                full_path(out).mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UserError(f"Cannot make the folder {out}: {error.strerror}.") from error
            for file_name, content in label_exports.as_cole_files(store, label_set).items():
                write_file(out / file_name, content)
