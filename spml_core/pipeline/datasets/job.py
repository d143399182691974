"""The download job. The dataset is stored as soon as its annotations are in."""

from functools import partial
from pathlib import Path

from spml_core.datasets.download import OFFICIAL_MIRROR, PRESETS, fetch
from spml_core.errors import look_up
from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.pipeline.datasets.browsing import read_preset
from spml_core.text import byte_size
from spml_core.workspace.workspace import Workspace


def download_folder(workspace: Workspace) -> Path:
    return workspace.folder("coco")


def mirror(workspace: Workspace) -> str:
    """Read when it is needed, so that a retried job uses a mirror that was set meanwhile."""
    return workspace.setting("mirror") or OFFICIAL_MIRROR


class Download(Task, frozen=True, kw_only=True, tag="download"):
    lane = "data"

    annotations_only: bool

    def run(self, context: Context) -> None:
        workspace, preset = context.workspace, PRESETS[self.dataset]
        stored = workspace.stores().get(preset.name)
        if not (stored and stored.dataset.preset):
            folder = download_folder(workspace)
            fetch([preset.annotations], folder, mirror(workspace), partial(_report, context))
            context.say("Reading the annotations")
            dataset = read_preset(preset, folder)
            context.check()
            workspace.add(preset.name, dataset)
        if not self.annotations_only:
            fetch_photographs(preset.name, context)


def fetch_photographs(preset_name: str, context: Context) -> None:
    workspace, preset = context.workspace, look_up("preset", preset_name, PRESETS)
    fetch(preset.images, download_folder(workspace), mirror(workspace), partial(_report, context))


def _report(context: Context, done: int, total: int, message: str) -> None:
    amount = f": {byte_size(done)} of {byte_size(total)}" if done else ""
    context.report(done / total, message + amount)
