"""`spml download`."""

from typing import Annotated

import typer

from spml_core.cli.common import Json, print_json
from spml_core.cli.datasets import print_summary
from spml_core.cli.jobs import CommandLab, Detach, Foreground
from spml_core.text import byte_size

commands = typer.Typer()


@commands.command()
def download(
    preset: Annotated[
        str | None,
        typer.Argument(help="coco-val2017, coco2014 or coco2017. Without one, their sizes."),
    ] = None,
    annotations_only: Annotated[
        bool, typer.Option("--annotations-only", help="Fetch photographs only when needed.")
    ] = False,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="Fetch from here from now on; '' undoes it.")
    ] = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Download COCO, and add it under the preset's name."""
    lab = CommandLab(None, detach, foreground, as_json)
    if preset is not None:
        print_summary(
            lab.download(preset, annotations_only=annotations_only, mirror=mirror), as_json
        )
        return
    found = lab.downloads(mirror=mirror)
    if as_json:
        print_json(found)
        return
    for state in found.presets:
        print(
            f"{state.name}: {state.help}\n  To download: {byte_size(state.annotation_bytes)} of "
            f"annotations, {byte_size(state.photograph_bytes)} of photographs"
        )
    print(f"From {found.mirror} into {found.folder}")
