"""One photograph under several ids, as when each annotator's work is exported by itself."""

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats, Ints
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parts.part import Part, numbered

SAME_OBJECT = 0.5  # the intersection over union from which two annotators mean one object


def merge_twins(loader: Loader, part: Part) -> Part:
    """Images of one name and size become one, with every object once."""
    names = [name.replace("\\", "/").removeprefix("./") for name in part.file_names]
    if len(set(names)) == len(names):
        return part
    places = numbered(list(zip(names, map(tuple, part.sizes.tolist()), strict=True)))[1]
    namesakes = len(set(places.tolist())) - len(set(names))
    loader.count(
        namesakes, "image", f"with another's name and another size in {part.name} kept apart"
    )
    copies = np.bincount(places)
    said = pd.DataFrame({"copy": part.image, "image": places[part.image], "label": part.label})
    votes = said.drop_duplicates().groupby(["image", "label"]).size().reset_index(name="votes")
    disputed = np.unique(votes["image"][votes["votes"] < copies[votes["image"]]])
    if part.xywh is not None:
        part = part.with_labels(~_seen_before(said, copies, part.xywh))
    part = part.with_images(places)
    note_opinions(
        loader, part.name, int((copies > 1).sum()), [part.file_names[r] for r in disputed]
    )
    return part


def note_opinions(loader: Loader, name: str, repeated: int, disputed: list[str]) -> None:
    loader.count(repeated, "image", f"labelled more than once in {name}, each read as one")
    outcome = f"on which the annotators of {name} disagree, given every class that one of them saw"
    loader.count(disputed, "image", outcome)


def _seen_before(said: pd.DataFrame, copies: Ints, xywh: Floats) -> Bools:
    """The boxes whose object an earlier copy of the image has too."""
    boxes = said[copies[said["image"]] > 1].reset_index(names="box")
    pairs = boxes.merge(boxes, on=["image", "label"]).query("copy_x < copy_y")
    first, later = xywh[pairs["box_x"]], xywh[pairs["box_y"]]
    ends = np.minimum(first[:, :2] + first[:, 2:], later[:, :2] + later[:, 2:])
    shared = (ends - np.maximum(first[:, :2], later[:, :2])).clip(min=0).prod(axis=1)
    union = first[:, 2:].prod(axis=1) + later[:, 2:].prod(axis=1) - shared
    return np.isin(np.arange(len(said)), pairs["box_y"][shared >= SAME_OBJECT * union])
