"""`spml download`."""

from typing import Annotated

import typer
from rich.filesize import decimal

from spml_core.cli.common import Json, print_json, store_named
from spml_core.cli.datasets import print_summary
from spml_core.cli.jobs import Detach, Foreground, follow, open_queue
from spml_core.studies.datasets.catalogue import summary
from spml_core.studies.datasets.downloads import (
    preset_state,
    preset_states,
    set_mirror,
    start_download,
)
from spml_core.studies.datasets.job import download_folder, mirror
from spml_core.workspace.workspace import Workspace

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
    new_mirror: Annotated[
        str | None,
        typer.Option("--mirror", metavar="URL", help="Fetch from here from now on; '' undoes it."),
    ] = None,
    detach: Detach = False,
    foreground: Foreground = False,
    as_json: Json = False,
) -> None:
    """Download COCO, and add it under the preset's name."""
    queue = open_queue(detach, foreground)
    if preset is not None:
        preset_state(queue.workspace, preset)  # a mistyped name changes no setting
    if new_mirror is not None:
        set_mirror(queue.workspace, new_mirror)
    if preset is None:
        _print_presets(queue.workspace, as_json)
        return
    follow(queue, start_download(queue, preset, annotations_only=annotations_only), detach, as_json)
    print_summary(summary(store_named(preset)), as_json)


def _print_presets(workspace: Workspace, as_json: bool) -> None:
    states, folder = preset_states(workspace), download_folder(workspace)
    if as_json:
        print_json({"presets": states, "mirror": mirror(workspace), "folder": folder})
        return
    for state in states:
        print(
            f"{state.name}: {state.help}\n  To download: {decimal(state.annotation_bytes)} of "
            f"annotations, {decimal(state.photograph_bytes)} of photographs"
        )
    print(f"From {mirror(workspace)} into {folder}")
