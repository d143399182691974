"""The table that biases weigh, with an entry for each class present in each fully labelled image.

Shapes are written with N for the images, L for the classes and P for the entries of this table.
"""

from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Array, Floats, Ints
from spml_core.datasets.dataset import Boxes, Clicks, Dataset

EPSILON = 1e-6


@dataclass(frozen=True, eq=False)
class Pairs:
    """Parallel (P,) arrays, sorted by image and then by class. An unknown value is NaN."""

    classes: tuple[str, ...]
    starts: Ints  # (N + 1,) image n has the entries from starts[n] up to starts[n + 1]
    image: Ints  # row of the image
    label: Ints  # index of the class
    boxes: Ints  # how many boxes the class has in the image
    area: Floats  # sum of w x h over those boxes, in square pixels
    area_share: Floats  # that sum over the image's area
    mask_area: Floats  # sum of their masks' areas
    distance: Floats  # mean distance of their centres from the image's centre, in pixels
    closeness: Floats  # sum over them of 1 / (distance + EPSILON)
    frequency: Floats  # the class's f_i

    def __len__(self) -> int:
        return len(self.image)

    @property
    def name(self) -> Array:
        """The name of each entry's class."""
        return np.array(self.classes)[self.label]

    @property
    def class_counts(self) -> Ints:
        """The number of classes in each image."""
        return np.diff(self.starts)

    def of(self, image: int) -> slice:
        return slice(int(self.starts[image]), int(self.starts[image + 1]))

    def find(self, image: Ints, label: Ints) -> Ints:
        """Return the entry of each image and class, or -1 if the image lacks the class."""
        keys = self.image * len(self.classes) + self.label
        return np.where(label >= 0, _search(keys, image, label, len(self.classes)), -1)

    def sum_by_image(self, values: Array) -> Floats:
        return np.bincount(self.image, values, len(self.starts) - 1).astype(float, copy=False)

    def sum_by_class(self, values: Array) -> Floats:
        return np.bincount(self.label, values, len(self.classes)).astype(float, copy=False)

    def max_by_image(self, values: Floats) -> Floats:
        largest = np.full(len(self.starts) - 1, -np.inf)
        np.maximum.at(largest, self.image, values)
        return largest


def make_pairs(dataset: Dataset) -> Pairs:
    """Build the table from a dataset's labels and boxes. `frequency` is left unknown."""
    # Where a label is unknown, so is the sum that turns weights into probabilities.
    keys = np.flatnonzero(dataset.labels.present & dataset.labels.fully_labelled[:, None])
    image, label = np.divmod(keys, len(dataset.classes))
    starts = np.concatenate([[0], np.bincount(image, minlength=len(dataset)).cumsum()])
    count = np.zeros(len(keys), dtype=np.int64)
    area = mask_area = distance = closeness = unknown = np.full(len(keys), np.nan)
    if (boxes := dataset.boxes) is not None:
        # Shifted by one, so that a box whose class is not among the labels lands in a spare bin.
        bins = _search(keys, boxes.image, boxes.label, len(dataset.classes)) + 1
        count = np.bincount(bins, minlength=len(keys) + 1)[1:]

        def total(values: Floats) -> Array:
            return np.where(count > 0, np.bincount(bins, values, len(keys) + 1)[1:], np.nan)

        x, y, w, h = boxes.xywh.astype(float, copy=False).T
        width, height = dataset.sizes.take(boxes.image, axis=0).T
        distances = np.sqrt((x + (w - width) / 2) ** 2 + (y + (h - height) / 2) ** 2)
        distances[(width <= 0) | (height <= 0)] = np.nan
        area = total(w * h)
        distance = total(distances) / count
        closeness = total(1 / (distances + EPSILON))
        mask_area = unknown if boxes.mask_area is None else total(boxes.mask_area)
    image_area = dataset.sizes.prod(axis=1, dtype=float)
    return Pairs(
        classes=dataset.classes,
        starts=starts,
        image=image,
        label=label,
        boxes=count,
        area=area,
        area_share=area / np.where(image_area > 0, image_area, np.nan)[image],
        mask_area=mask_area,
        distance=distance,
        closeness=closeness,
        frequency=unknown,
    )


def _search(keys: Ints, image: Ints, label: Ints, n_classes: int) -> Ints:
    wanted = image.astype(np.int64, copy=False) * n_classes + label
    at = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[at] == wanted, at, -1)


def count_hits(clicks: Clicks, boxes: Boxes, n_classes: int) -> Floats:
    """Count each class's spotting clicks that lie in a box of that class, edges included.

    These counts are the frequencies f_i of the paper's Appendix B.
    """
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
