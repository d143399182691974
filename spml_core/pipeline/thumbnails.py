"""Small copies of photographs for the browser, with the boxes and marks to draw over them."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from PIL import Image, ImageOps

from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.pipeline.downloads import photo
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

Rows = list[dict[str, Any]]
THUMBNAIL, FULL = 320, 1280  # pixels on the longer side


@dataclass(frozen=True)
class Shot:
    """A photograph as a page shows it. The code in assets/photos/ reads these fields."""

    photo: str | None  # a data URI; None if the photograph is missing
    size: Sequence[float]  # the width and height that boxes refer to
    boxes: Rows = field(default_factory=list)  # class, xywh
    row: int | None = None
    problem: str = ""  # what is wrong with the photograph
    # Drawn over the photograph
    marked: str | None = None  # only this class's boxes, picked out
    region: Sequence[float] | None = None  # or this x, y, w, h
    chances: dict[str, float] | None = None  # all boxes, each as strong as its class's chance
    heat: list[list[float]] | None = None  # rows of values from 0 to 1, stretched over it
    chosen: bool = False
    # Written under it
    title: str = ""
    note: str = ""
    captions: Rows = field(default_factory=list)


def shots(workspace: Workspace, store: Store, rows: Sequence[int], pixels: int) -> list[Shot]:
    """Load these photographs, reduced to `pixels` on the longer side.

    A photograph that cannot be read gives a shot with its boxes alone, and the cause in `problem`.
    """

    def shot(row: int) -> Shot:
        found = boxes(store.dataset, row)
        try:
            uri, size, problem = _copy(workspace.home, store, row, pixels)
        except UserError as error:
            uri, size, problem = None, _extent(found), error.message
        declared = store.dataset.sizes[row].tolist()
        return Shot(uri, declared if min(declared) > 0 else size, found, row, problem)

    with ThreadPoolExecutor(8) as pool:  # photographs may have to be fetched
        return list(pool.map(shot, map(int, rows)))


def data_uri(image: Image.Image, pixels: int = FULL) -> str:
    """Encode an image as JPEG, or as PNG if it has transparency."""
    if max(image.size) > pixels:
        image = image.reduce(max(image.size) // pixels)
        image = ImageOps.contain(image, (pixels, pixels), Image.Resampling.BILINEAR)
    file, kind = io.BytesIO(), "png" if image.mode == "RGBA" else "jpeg"
    image.save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


@lru_cache(maxsize=512)  # a failure is not kept, so a photograph that comes back is shown
def _copy(home: Path, store: Store, row: int, pixels: int) -> tuple[str | None, list[float], str]:
    found = photo(Workspace(home), store.dataset, row)
    return data_uri(found.image, pixels), list(found.image.size), " ".join(found.warnings)


def _extent(found: Rows) -> list[float]:
    corners = [(x + w, y + h) for x, y, w, h in (box["xywh"] for box in found)] or [(640, 480)]
    return [max(1, *side) for side in zip(*corners, strict=True)]


def boxes(dataset: Dataset, row: int) -> Rows:
    if dataset.boxes is None:
        return []
    own = dataset.boxes.of(row)
    found = zip(dataset.boxes.label[own], dataset.boxes.xywh[own].tolist(), strict=True)
    return [{"class": dataset.classes[label], "xywh": xywh} for label, xywh in found]
