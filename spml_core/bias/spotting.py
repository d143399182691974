"""f_i from object-spotting clicks, as in the paper's Appendix B."""

import numpy as np

from spml_core.arrays import Floats
from spml_core.datasets.dataset import Boxes, Clicks


def count_hits(clicks: Clicks, boxes: Boxes, n_classes: int) -> Floats:
    """(L,) the clicks that lie in a box of their own class in their own image, edges included."""
    first = np.searchsorted(boxes.image, clicks.image)
    counts = np.searchsorted(boxes.image, clicks.image, side="right") - first
    # Every click beside every box of its image.
    click = np.repeat(np.arange(len(counts)), counts)
    box = np.arange(len(click)) + np.repeat(first - (counts.cumsum() - counts), counts)
    own = boxes.label[box] == clicks.label[click]
    click, xywh = click[own], boxes.xywh[box[own]]
    xy = clicks.xy[click]
    inside = ((xy >= xywh[:, :2]) & (xy <= xywh[:, :2] + xywh[:, 2:])).all(axis=1)
    return np.bincount(clicks.label[np.unique(click[inside])], minlength=n_classes).astype(float)
