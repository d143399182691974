"""Where in a photograph an annotator should look."""

from dataclasses import replace

import numpy as np

from spml_core.arrays import Floats
from spml_core.pipeline.runs import explanations
from spml_core.pipeline.thumbnails import Shot
from spml_core.tagging.current_model import stored_model
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store


def with_region(shot: Shot, store: Store, run: Run, class_name: str) -> Shot:
    """The model's region in place of the true boxes, which would give the answer away."""
    row = shot.row
    assert row is not None
    shot = replace(shot, boxes=[], title=store.dataset.file_names[row])
    if not explanations.has_heat_maps(run):
        return shot
    logits, clusters = (model := stored_model(store, run.key)).regions(row)
    box = hottest_box(logits[clusters, model.classes.index(class_name)])
    return replace(shot, region=(box * np.tile(shot.size, 2)).tolist())


def hottest_box(heat: Floats) -> Floats:
    """x, y, w and h, as shares of the image, round the largest piece of the hottest region."""
    from scipy import ndimage

    pieces, _ = ndimage.label(heat == heat.max(), np.ones((3, 3)))
    rows, columns = ndimage.find_objects(pieces)[np.bincount(pieces.ravel())[1:].argmax()]
    box = columns.start, rows.start, columns.stop - columns.start, rows.stop - rows.start
    return np.asarray(np.divide(box, np.tile(heat.shape[::-1], 2)))
