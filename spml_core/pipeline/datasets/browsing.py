"""Use a preset as soon as its annotations are in, with photographs fetched one by one."""

import os
import time
from dataclasses import replace
from pathlib import Path

import requests

from spml_core.datasets.dataset import Dataset
from spml_core.datasets.download import (
    PHOTO_NAME,
    PRESETS,
    Preset,
    TransferError,
    check_mirror,
    explain,
)
from spml_core.errors import UserError, look_up
from spml_core.readers.photos import read_photo
from spml_core.readers.reading import read_dataset
from spml_core.writing import disk_errors, write_whole

PHOTO_TIMEOUT = 4.0
PHOTO_BYTES = 10_000_000  # COCO's photographs are at most 640 px on a side


def read_preset(preset: Preset, folder: Path) -> Dataset:
    """The dataset, with `photos` naming where each photograph lies or will lie."""
    folder = folder.resolve()
    train, *test = (folder / name for name in preset.files("instances"))
    dataset = read_dataset(
        train,
        test=test[0] if test else None,
        images=train.parent,  # holds none, which spares a search through 100,000 files
        captions=[folder / name for name in preset.files("captions")],
    )
    subsets = [str(folder / archive.subset) for archive in preset.images]
    photos = tuple(
        f"{subsets[part]}{os.sep}{name}" if PHOTO_NAME.fullmatch(name) else ""
        for part, name in zip(dataset.part.tolist(), dataset.file_names, strict=True)
    )
    source = f"The {preset.name} download"
    return replace(dataset.with_photos(photos), source=source, preset=preset.name)


def fetch_photo(dataset: Dataset, row: int, mirror: str) -> None:
    """Download one photograph of a preset unless it is there. Other datasets never fetch."""
    name, path = dataset.file_names[row], Path(dataset.photos[row])
    if dataset.preset is None or not PHOTO_NAME.fullmatch(name) or path.is_file():
        return
    archive = look_up("preset", dataset.preset, PRESETS).images[dataset.part[row]]
    address = f"{check_mirror(mirror)}{archive.subset}/{name}"
    try:
        content = _get(address)
        if read_photo(content, dataset.sizes[row], name).warnings:
            raise TransferError("it arrived incomplete")
    except (requests.RequestException, TransferError, UserError) as error:
        cause = "the server sent no image" if isinstance(error, UserError) else str(error)
        cause = explain(error) if isinstance(error, requests.RequestException) else cause
        raise UserError(
            f"Cannot fetch {address}: {cause}. Check the connection, or set another mirror."
        ) from error
    with disk_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    with write_whole(path) as file:
        file.write(content)


def _get(address: str) -> bytes:
    content, deadline = bytearray(), time.monotonic() + 3 * PHOTO_TIMEOUT
    with requests.get(address, stream=True, timeout=PHOTO_TIMEOUT) as response:
        response.raise_for_status()
        for chunk in response.iter_content(8192):
            content += chunk
            if len(content) > PHOTO_BYTES or time.monotonic() > deadline:
                raise TransferError("it is too large or comes too slowly")
    return bytes(content)
