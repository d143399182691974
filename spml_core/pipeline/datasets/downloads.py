"""Getting COCO: what each preset still needs, the mirror, and photographs as they are wanted."""

import time
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import requests

from spml_core.datasets.dataset import Dataset
from spml_core.datasets.download import PRESETS, bytes_needed, check_mirror, pending
from spml_core.errors import UserError, look_up
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.datasets.browsing import fetch_photo
from spml_core.pipeline.datasets.job import Download, download_folder, mirror
from spml_core.readers.photos import Photo, open_photo
from spml_core.text import byte_size
from spml_core.workspace.workspace import Workspace

RETRY_SECONDS = 30.0
_failures: dict[str, tuple[float, str]] = {}  # for a mirror: when it last failed, and why


@dataclass(frozen=True)
class PresetState:
    name: str
    help: str
    added: bool  # it is among the datasets
    complete: bool  # all of its photographs are unpacked
    annotation_bytes: int  # still to download
    photograph_bytes: int


@dataclass(frozen=True)
class Downloads:
    presets: list[PresetState]
    mirror: str
    folder: Path


@dataclass(frozen=True)
class DownloadPlan:
    task: Download
    title: str

    def describe(self) -> str:
        return ""  # the job's title says it

    def queue(self, queue: Queue) -> Job:
        return queue.submit(self.task, self.title)


def preset_state(workspace: Workspace, name: str) -> PresetState:
    preset, folder = look_up("preset", name, PRESETS), download_folder(workspace)
    store = workspace.stores().get(name)
    added = store is not None and store.dataset.preset == name
    annotations = 0 if added else bytes_needed([preset.annotations], folder)
    complete, photographs = not pending(preset.images, folder), bytes_needed(preset.images, folder)
    return PresetState(name, preset.help, added, complete, annotations, photographs)


def survey(workspace: Workspace) -> Downloads:
    states = [preset_state(workspace, name) for name in PRESETS]
    return Downloads(states, mirror(workspace), download_folder(workspace))


def set_mirror(workspace: Workspace, address: str) -> None:
    """An empty address means the official host."""
    workspace.set_setting("mirror", check_mirror(address) if address.strip() else "")


def plan_download(workspace: Workspace, name: str, annotations_only: bool) -> DownloadPlan:
    """The dataset gets the preset's name."""
    state = preset_state(workspace, name)
    if not state.added and name in workspace.stores():
        raise UserError(
            f"One of your own datasets is called {name!r}, as this download would be. "
            "Remove it first.",
            command=f"spml remove {name}",
        )
    size = state.annotation_bytes + (0 if annotations_only else state.photograph_bytes)
    what = "annotations" if annotations_only else "annotations and photographs"
    what = "photographs" if state.added and not annotations_only else what
    task = Download(dataset=name, annotations_only=annotations_only)
    return DownloadPlan(task, f"Download COCO's {what} ({byte_size(size)})")


def download_note(workspace: Workspace, dataset: Dataset) -> str:
    """A sentence for the estimate of any work that extracts features; empty if none is due."""
    size = preset_state(workspace, dataset.preset).photograph_bytes if dataset.preset else 0
    return f"Before that, {byte_size(size)} of photographs are downloaded." if size else ""


def photo(workspace: Workspace, dataset: Dataset, row: int) -> Photo:
    """A COCO download's photograph is fetched the first time that it is wanted."""
    if dataset.preset and dataset.photos[row] and not Path(dataset.photos[row]).is_file():
        _fetch(dataset, row, mirror(workspace))
    return open_photo(dataset, row)


def _fetch(dataset: Dataset, row: int, address: str) -> None:
    """A mirror that failed is left alone for a while, so that a gallery waits for it only once."""
    if address in _failures and time.monotonic() - _failures[address][0] < RETRY_SECONDS:
        raise UserError(f"Not fetched, as the last try failed. {_failures[address][1]}")
    try:
        fetch_photo(dataset, row, address)
    except UserError as error:
        answer = (
            error.__cause__.response if isinstance(error.__cause__, requests.HTTPError) else None
        )
        if answer is None or answer.status_code != HTTPStatus.NOT_FOUND:
            _failures[address] = time.monotonic(), str(error)
        raise
