"""Small copies of photographs, ready for a page."""

import base64
import io

import pandas as pd
from PIL import Image, ImageDraw, ImageOps

from spml_core.studies.style import GREY, PALETTE

Size = tuple[float, float]
BLANK = "#D9DCE1"  # in place of a missing photograph


def thumbnail(photo: Image.Image | None, size: Size, boxes: pd.DataFrame, width: int = 200) -> str:
    """A 4:3 data URI of the photograph at its declared shape, or of its boxes if it is missing."""
    size = frame(photo, size, boxes)
    scale = min(width / size[0], 0.75 * width / size[1])
    shape = (max(round(size[0] * scale), 1), max(round(size[1] * scale), 1))
    if photo is None:
        small = Image.new("RGB", shape, BLANK)
        pen, colours = ImageDraw.Draw(small), class_colours(boxes)
        for name, x, y, w, h in boxes[["class", "x", "y", "w", "h"]].itertuples(index=False):
            pen.rectangle([edge * scale for edge in (x, y, x + w, y + h)], None, colours[name], 2)
    else:
        small = photo.resize(shape, Image.Resampling.BILINEAR, reducing_gap=2)
    return data_uri(ImageOps.pad(small, (width, round(0.75 * width)), color=GREY))


def frame(photo: Image.Image | None, size: Size, boxes: pd.DataFrame) -> Size:
    """The declared width and height; failing that the photograph's, or the boxes' extent."""
    if min(size) > 0:
        return size
    if photo is not None:
        return photo.size
    if boxes.empty:
        return 640, 480
    return max((boxes["x"] + boxes["w"]).max(), 1), max((boxes["y"] + boxes["h"]).max(), 1)


def class_colours(boxes: pd.DataFrame) -> dict[str, str]:
    """Colours that tell one image's classes apart."""
    names = dict.fromkeys(boxes["class"])
    return {name: PALETTE[number % len(PALETTE)] for number, name in enumerate(names)}


def data_uri(photo: Image.Image, longest: int = 1024) -> str:
    if max(photo.size) > longest:
        photo = ImageOps.contain(photo, (longest, longest), Image.Resampling.BILINEAR)
    file = io.BytesIO()
    photo.save(file, "JPEG", quality=88)
    return "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
