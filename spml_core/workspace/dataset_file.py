"""A Dataset as one .npz file: its arrays by dotted name, and the rest as JSON."""

import os
import re
from dataclasses import fields, is_dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from spml_core.datasets.dataset import (
    Boxes,
    Captions,
    Clicks,
    Copies,
    Dataset,
    Identity,
    PhotoFiles,
    Splits,
    positions,
)
from spml_core.datasets.notes import Note
from spml_core.datasets.rendering import Rendering
from spml_core.errors import UserError
from spml_core.labels import Labels
from spml_core.workspace.files import load_arrays, save_arrays

FORMAT = 3  # files without a number are of workspace format 1 or 2
_ABSOLUTE = re.compile(r"[/\\]|\w:")  # on any system
_NESTED = {
    "labels": Labels,
    "splits": Splits,
    "boxes": Boxes,
    "captions": Captions,
    "clicks": Clicks,
    "files": PhotoFiles,
    "copies": Copies,
    "rendering": Rendering,
    "identity.merged_labels": Labels,
    "identity": Identity,
}
# Format 1 kept the import report as plain lines. These were about the search for photographs.
_SEARCH = re.compile(
    r"(No|The) photographs were|[\d,]+ (photographs? not|images? (left without a|found by))"
)


def save_dataset(path: Path, dataset: Dataset) -> None:
    flat, home = _flatten(dataset), f"{path.parents[2]}{os.sep}"
    flat["format"] = FORMAT
    # Uploaded side files are deleted after reading, so their paths are of no use later.
    flat["options"] = dataset.options and {
        name: value for name, value in dataset.options.items() if not _all_in(home, value)
    }
    flat["photos"] = [
        photo.removeprefix(home).replace(os.sep, "/") if photo.startswith(home) else photo
        for photo in dataset.photos
    ]
    arrays = {name: value for name, value in flat.items() if isinstance(value, np.ndarray)}
    rest = msgspec.json.encode({name: flat[name] for name in flat.keys() - arrays.keys()})
    save_arrays(path, arrays | {"json": np.frombuffer(rest, np.uint8)})


@lru_cache(maxsize=4)  # a stored file never changes: an update gets a new name
def load_dataset(path: Path) -> Dataset:
    flat: dict[str, Any] = load_arrays(path)
    for name, value in msgspec.json.decode(flat.pop("json").data).items():
        flat[name] = tuple(value) if isinstance(value, list) else value
    if flat.pop("format", 0) > FORMAT:
        raise UserError(f"{path} was written by a newer SPML Bias Lab. Upgrade to open it.")
    if "fully_labelled" in flat:  # format 1
        flat["labels"] = Labels.of(flat["labels"], flat.pop("fully_labelled"))
    lines = [(line, "search" if _SEARCH.match(line) else "") for line in flat.pop("warnings", ())]
    flat["notes"] = tuple(Note(*note) for note in flat.get("notes", lines))
    flat["photos"] = _photographs(path, flat["photos"], flat["preset"])
    for group, nested in _NESTED.items():
        names = [name for name in flat if name.startswith(f"{group}.")]
        if names:
            flat[group] = nested(**{name.rpartition(".")[2]: flat.pop(name) for name in names})
    return Dataset(**flat)


@lru_cache(maxsize=4)
def load_earlier_version(path: Path, current: Path) -> Dataset:
    """Load a version that is not in use, with its photographs where the current one has them."""
    old, new = load_dataset(path), load_dataset(current)
    rows = positions(old.photo_ids, new.photo_ids).tolist()
    places = zip(rows, old.photos, strict=True)
    return replace(old, photos=tuple((row >= 0 and new.photos[row]) or was for row, was in places))


def _photographs(path: Path, stored: tuple[str, ...], preset: str | None) -> tuple[str, ...]:
    """Paths inside the workspace are stored relative to it, so that it can be moved or copied."""
    home = f"{path.parents[2]}{os.sep}"
    imports = [rf"imports[/\\]{marker.stem}" for marker in path.parent.glob("*.import")]
    # Format 1 stored these as absolute paths too, in whichever place the workspace then had.
    if own := [r"coco(?=[/\\]\w+[/\\]\w+\.jpg$)"] if preset else imports:
        inside = re.compile(rf"[/\\]((?:{'|'.join(own)})[/\\].*)")
        stored = tuple(
            found[1].replace("\\", "/") if (found := inside.search(each)) else each
            for each in stored
        )
    return tuple(
        home + photo.replace("/", os.sep) if photo and not _ABSOLUTE.match(photo) else photo
        for photo in stored
    )


def _all_in(folder: str, paths: object) -> bool:
    listed = paths if isinstance(paths, list) else [paths]
    return all(str(path).startswith(f"{folder}imports{os.sep}") for path in listed)


def _flatten(instance: Any, prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for field in fields(instance):
        value = getattr(instance, field.name)
        flat |= (
            _flatten(value, f"{prefix}{field.name}.")
            if is_dataclass(value)
            else {prefix + field.name: value}
        )
    return flat
