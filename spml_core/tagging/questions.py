"""Putting questions to annotators on the page, or to the simulated annotator."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.pipeline.runs import explanations
from spml_core.pipeline.thumbnails import Shot, shots
from spml_core.tagging import review, stream
from spml_core.tagging.answers import Receipt, simulate
from spml_core.tagging.current_model import TrainedModel, stored_model
from spml_core.tagging.pilot import choose_pilot
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

SMALLEST_ROUND, ROUND_PER_CLASS = 240, 6  # questions
RESERVED_SECONDS = 3600  # for which a round on the page is kept from other annotators


def next_round(model: TrainedModel, left: int = stream.MOST_QUESTIONS) -> stream.Asked:
    """Hand out the questions to answer before the next retraining, out of `left` in all.

    The rounds are of equal size, so that the last is not too small to be worth a training.
    """
    usual = max(SMALLEST_ROUND, ROUND_PER_CLASS * len(model.classes))
    count = math.ceil(left / max(round(left / usual), 1))
    return stream.ask(model, count, reserved_seconds=RESERVED_SECONDS)


def grids(labels: Ints, most: int) -> list[Ints]:
    """Split a round's questions into groups that have one class each, and at most `most` places.

    >>> [each.tolist() for each in grids(np.array([7, 7, 7, 7, 2]), 3)]
    [[0, 1], [2, 3], [4]]
    """
    classes = np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1)
    return [part for each in classes for part in np.array_split(each, math.ceil(len(each) / most))]


def plain_shots(store: Store, rows: Sequence[int], pixels: int) -> list[Shot]:
    """Return photographs without their true boxes, which would give the answers away."""
    found = shots(Workspace(store.database.home), store, rows, pixels)
    names = (store.dataset.file_names[row] for row in rows)
    return [replace(shot, boxes=[], title=name) for shot, name in zip(found, names, strict=True)]


def with_hint(shot: Shot, store: Store, run: Run, class_name: str) -> Shot:
    """Mark the region in which the model sees the class, if it is a model that has regions."""
    if shot.row is None or not explanations.has_heat_maps(run):
        return shot
    logits, clusters = (model := stored_model(store, run.key)).regions(shot.row)
    box = hottest_box(logits[clusters, model.classes.index(class_name)])
    return replace(shot, region=(box * np.tile(shot.size, 2)).tolist())


def hottest_box(heat: Floats) -> Floats:
    """Return x, y, w and h of the hottest region's largest piece, as shares of the image."""
    from scipy import ndimage

    pieces, _ = ndimage.label(heat == heat.max(), np.ones((3, 3)))
    rows, columns = ndimage.find_objects(pieces)[np.bincount(pieces.ravel())[1:].argmax()]
    box = columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
    return np.asarray(np.divide(box, np.tile(heat.shape[::-1], 2)))


def simulate_pilot(store: Store, size: int | None = None) -> Receipt:
    """Let the simulated annotator label the pilot."""
    rows = choose_pilot(store, size).rows
    return simulate(store, rows[:, None], np.arange(len(store.dataset.classes)))


def simulate_questions(store: Store, run: Run, per_class: int = review.PER_CLASS) -> Receipt:
    """Let the simulated annotator check the likeliest missing labels of each class."""
    asked = review.review(store, run, per_class=per_class)
    return simulate(store, asked.rows, asked.labels)


def simulate_round(store: Store, run: Run) -> Receipt:
    """Let the simulated annotator answer a round of the stream, as the page would ask it."""
    asked = next_round(stored_model(store, run.key))
    return simulate(store, asked.rows, asked.labels)
