"""The box and area of a COCO segmentation, for annotations that lack them."""

import math
import re
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spml_core.readers import limits


class Shape(NamedTuple):
    kind: str
    xywh: tuple[float, ...]
    area: float


def has_mask(segmentation: msgspec.Raw) -> bool:
    return len(segmentation) > 99 or bool(re.search(rb"[1-9]", bytes(segmentation)))


def measure(segmentation: msgspec.Raw) -> Shape:
    """NaN where the segmentation cannot be read."""
    try:
        value = msgspec.json.decode(segmentation)
        return _measure_rle(value) if isinstance(value, dict) else measure_polygons(value)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return Shape("", (math.nan,) * 4, math.nan)


def measure_polygons(value: Any) -> Shape:
    is_one = not isinstance(value[0], list) or len(value[0]) == 2
    rings = [np.array(ring, dtype=float).reshape(-1, 2) for ring in ([value] if is_one else value)]
    points = np.concatenate(rings)
    low, high = points.min(axis=0), points.max(axis=0)
    area = sum(
        abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 for x, y in (ring.T for ring in rings)
    )
    return Shape("polygons", (*low, *(high - low)), float(area))


def _measure_rle(value: dict[str, Any]) -> Shape:
    from pycocotools import mask

    height, width = map(int, value["size"])
    counts = value["counts"]
    if min(height, width) <= 0 or height * width > limits.PIXELS:
        raise ValueError("impossible size")
    if isinstance(counts, str):
        # pycocotools reads past the end of a string that stops in the middle of a number.
        if not re.fullmatch(r"(?:[P-o]{0,6}[0-O])+", counts):
            raise ValueError("not run lengths")
        rle: Any = {"size": [height, width], "counts": counts}
    else:
        rle = mask.frPyObjects({"size": [height, width], "counts": counts}, height, width)
    return Shape("RLE masks", tuple(mask.toBbox(rle)), float(mask.area(rle)))
