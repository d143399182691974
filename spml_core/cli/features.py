"""`spml features`."""

from pathlib import Path
from typing import Annotated, cast

import typer
from msgspec.structs import replace

from spml_core.cli.common import Json, Name, comma_list, print_json, stderr, store_named
from spml_core.cli.jobs import Detach, Foreground, Scheduler, follow, open_queue
from spml_core.errors import UserError
from spml_core.features.imported import RowOrder
from spml_core.studies.features.feature_sets import (
    import_features,
    plan_extraction,
    stored_features,
)
from spml_core.text import duration
from spml_core.workspace.features import FeatureSet

commands = typer.Typer()


@commands.command()
def features(
    name: Name,
    backbone: Annotated[
        str | None,
        typer.Option(help="dinov2-small, resnet50, builtin, a Hugging Face id or a model folder."),
    ] = None,
    resolution: Annotated[int | None, typer.Option(help="Side of the input, in pixels.")] = None,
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
    store = store_named(name)
    if list_stored:
        stored = stored_features(store)
        if as_json:
            print_json([replace(record, name=name) for name, record in stored.items()])
        else:
            print("\n".join(_line(*entry) for entry in stored.items()) or "No features yet.")
        return
    if from_npy:
        if backbone or resolution:
            raise UserError("Give either --from-npy, or a backbone and resolution; not both.")
        if row_order is None:
            raise UserError(
                "Give --row-order: 'file' (a row for each image, as the annotation file lists "
                "them) or 'cole' (a row for each labelled image, by id as text). It is never "
                "guessed, since both can have the same length."
            )
        paths = [Path(path).expanduser() for path in comma_list("--from-npy", from_npy, str)]
        record = import_features(store, paths, cast(RowOrder, row_order), own_name)
    else:
        queue = open_queue(detach, foreground)
        plan = plan_extraction(store, backbone, resolution, scheduler)
        if plan.extraction:
            stderr.print(f"About {duration(plan.seconds)} on two cores. {plan.download}".strip())
        follow(queue, plan.queue(queue), detach, as_json)
        record = store.put(store.require(FeatureSet, plan.key))  # now the newest
    if as_json:
        print_json(record)
    else:
        print("\n".join([_line(record.name, record), *record.warnings]))


def _line(name: str, record: FeatureSet) -> str:
    return f"{name}: {record.dimensions:,} dimensions, from {record.source}"
