"""A team that sorted drawn scenes into class folders by their largest object, and the truth."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from spml_core.datasets.demo import draw_scene, make_demo

SORTED, NEW = range(300), range(300, 340)


@cache
def scenes():
    return make_demo(images=340)


def save(rows, folder, *, by_class=True):
    for row in rows:
        boxes = scenes().boxes
        if len(labels := boxes.label[boxes.of(row)]):
            largest = labels[boxes.xywh[boxes.of(row), 2:].prod(axis=1).argmax()]
            place = folder / (scenes().classes[largest] if by_class else "")
            place.mkdir(parents=True, exist_ok=True)
            draw_scene(scenes(), row).resize((160, 120)).save(place / f"{row}.jpg", quality=92)
    return folder


def truth(file_name, class_name):
    row, label = int(Path(file_name).stem), scenes().classes.index(class_name)
    return bool(scenes().labels.present[row, label])


def truths(file_names, classes):
    return np.array([[truth(name, each) for each in classes] for name in file_names])


def fill_in(file, yes="yes", no="no"):
    """As an annotator who never errs would: a pilot, or a list of labels to check."""
    table = pd.read_csv(file, dtype=str)
    if "present" in table:
        said = list(map(truth, table["file_name"], table["class"]))
        table["present"] = np.where(said, yes, no)
    else:
        classes = table.columns[1:-1]
        table[classes] = np.where(truths(table["file_name"], classes), yes, no)
    table.to_csv(file, index=False)
    return file


def answer(lab, name, table):
    """Answer a list of questions truthfully."""
    lines = zip(table["file_name"], table["class"], strict=True)
    return lab.answer(name, [(*line, truth(*line)) for line in lines])


def label_fully(lab, name, size):
    table = lab.pilot(name, size).table
    said = [(f, c, truth(f, c)) for f in table["file_name"] for c in table.columns[1:]]
    return lab.answer(name, said)
