"""Putting questions to annotators on the page, or to the simulated annotator."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spml_core.arrays import Floats
from spml_core.pipeline.runs import explanations
from spml_core.pipeline.thumbnails import Shot, shots
from spml_core.tagging import review
from spml_core.tagging.answers import Receipt, simulate
from spml_core.tagging.current_model import stored_model
from spml_core.tagging.pilot import choose_pilot
from spml_core.workspace.runs import Run, validation_assumed
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


def needs_pilot(store: Store, run: Run) -> bool:
    """Return whether the pilot is the next step, because the run had no full labels to go by."""
    pilot = choose_pilot(store)
    if pilot.new_classes:
        return True
    return not pilot.done.all() and validation_assumed(store.holding(Run, run.key), run.spec)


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
    """Let the simulated annotator answer a round of the run's questions."""
    asked = review.review(store, run, per_class=per_class)
    return simulate(store, asked.rows, asked.labels)


def simulate_round(store: Store, run: Run) -> Receipt:
    """Let the simulated annotator take the next step: the pilot, or else questions."""
    return simulate_pilot(store) if needs_pilot(store, run) else simulate_questions(store, run)
