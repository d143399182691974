"""`spml features`."""

from typing import Annotated, cast

import typer

from spml_core.cli.common import Json, Name, comma_list, print_json
from spml_core.cli.jobs import CommandLab, Detach, Foreground, Scheduler
from spml_core.errors import UserError
from spml_core.features.backbones import BACKBONES
from spml_core.features.imported import RowOrder
from spml_core.workspace.features import FeatureSet

commands = typer.Typer()


@commands.command()
def features(
    name: Name,
    backbone: Annotated[
        str | None,
        typer.Option(help=f"{', '.join(BACKBONES)}, a Hugging Face id or a model folder."),
    ] = None,
    resolution: Annotated[int | None, typer.Option(help="Side of the input, in pixels.")] = None,
    regions: Annotated[
        bool, typer.Option("--regions", help="Also store each image's regions, for their models.")
    ] = False,
    from_npy: Annotated[
        str | None, typer.Option(metavar="TRAIN.npy,TEST.npy", help="Import features instead.")
    ] = None,
    row_order: Annotated[
        str | None,
        typer.Option(help="file: as the annotations list images. cole: labelled, by id as text."),
    ] = None,
    own_name: Annotated[str | None, typer.Option("--as", help="A name for the import.")] = None,
    list_stored: Annotated[bool, typer.Option("--list", help="List the stored ones.")] = False,
    scheduler: Scheduler = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Extract features with a frozen backbone, or import them."""
    lab = CommandLab(None, detach, foreground, as_json)
    if list_stored:
        records = lab.features(name)
    elif from_npy:
        if backbone or resolution or regions:
            raise UserError("Give either --from-npy, or --backbone, --resolution and --regions.")
        if row_order is None:
            raise UserError(
                "Give --row-order: 'file' (a row for each image, as the annotation file lists "
                "them) or 'cole' (a row for each labelled image, by id as text). It is never "
                "guessed, since both can have the same length."
            )
        paths = comma_list("--from-npy", from_npy, str)
        lab.import_features(name, *paths, row_order=cast(RowOrder, row_order), called=own_name)
        records = lab.features(name)[:1]
    else:
        records = [
            lab.extract_features(
                name, backbone, resolution=resolution, regions=regions, scheduler=scheduler
            )
        ]
    lines = [f"{f.name}: {_size(f)}, from {f.source}" for f in records]
    if as_json:
        print_json(records if list_stored else records[0])
    else:
        print(
            "\n".join(lines + [note for f in records for note in f.warnings]) or "No features yet."
        )


def _size(record: FeatureSet) -> str:
    return f"{record.dimensions:,} dimensions" + f", {record.regions} regions" * bool(
        record.regions
    )
