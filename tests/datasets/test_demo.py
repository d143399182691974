import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from spml_core.arrays import digest
from spml_core.datasets.dataset import Boxes
from spml_core.datasets.demo import draw_scene, drawing, make_demo
from spml_core.datasets.demo.scenes import KINDS
from spml_core.labels import Labels


@pytest.fixture(scope="module")
def demo():
    return make_demo()


def pixels(dataset, row):
    return np.asarray(draw_scene(dataset, row))


def test_it_looks_like_a_small_coco(demo):
    counts = demo.labels.present.sum(axis=0)
    assert demo.synthetic
    assert demo.labels.present.shape == (3000, 16)
    assert demo.labels.present.any(axis=1).all()
    assert demo.labels.present.sum(axis=1).mean() == pytest.approx(3, abs=0.25)
    assert counts.max() > 15 * counts.min()
    for rows in demo.splits.by_name().values():
        assert demo.labels.present[rows].sum(axis=0).min() >= 5


@pytest.mark.parametrize(("name", "companion"), [("kite", "person"), ("bus", "traffic light")])
def test_some_classes_go_together(demo, name, companion):
    first, second = (demo.labels.present[:, demo.classes.index(each)] for each in (name, companion))
    assert second[first].mean() > second[~first].mean() + 0.25


def test_boxes_lie_in_the_picture_and_depend_on_the_class(demo):
    corner, size = demo.boxes.xywh[:, :2], demo.boxes.xywh[:, 2:]
    assert (corner >= 0).all()
    assert (corner + size <= demo.sizes[demo.boxes.image]).all()

    def mean(values, name):
        return values[demo.boxes.label == demo.classes.index(name)].mean()

    off_centre = np.abs(corner[:, 0] + size[:, 0] / 2 - demo.sizes[0, 0] / 2)
    assert mean(size.prod(axis=1), "bus") > 10 * mean(size.prod(axis=1), "ball")
    assert mean(corner[:, 1], "bird") < mean(corner[:, 1], "dog") / 2
    assert mean(off_centre, "traffic light") > 2 * mean(off_centre, "bus")


def test_most_clicks_hit_their_class_and_some_miss(demo):
    def hits(row, label, xy):
        own = demo.boxes.of(row)
        xywh = demo.boxes.xywh[own][demo.boxes.label[own] == label]
        return ((xywh[:, :2] <= xy) & (xy <= xywh[:, :2] + xywh[:, 2:])).all(axis=1).any()

    share = np.mean(list(map(hits, demo.clicks.image, demo.clicks.label, demo.clicks.xy)))
    assert 0.88 < share < 0.97


def test_captions_name_only_what_is_there(demo):
    for row, text in zip(demo.captions.image, demo.captions.text, strict=True):
        named = [name in text.lower().replace("people", "person") for name in demo.classes]
        named[demo.classes.index("ball")] = "ball" in text.replace("balloon", "")
        assert any(named)
        assert demo.labels.present[row, named].all(), text


def test_a_seed_gives_the_same_scenes_in_any_process():
    code = (
        "import numpy; from spml_core.arrays import digest; "
        "from spml_core.datasets.demo import *; demo = make_demo(3, 20); "
        "print(digest(demo.key, demo.captions.text, numpy.asarray(draw_scene(demo, 7))))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "5"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    demo = make_demo(3, 20)
    assert printed.strip() == digest(demo.key, demo.captions.text, pixels(demo, 7))
    assert demo.key != make_demo(4, 20).key


def test_drawing_ignores_the_labels(demo):
    assert np.array_equal(
        pixels(demo, 5), pixels(replace(demo, labels=Labels.of(demo.labels.absent)), 5)
    )


@pytest.mark.parametrize("name", KINDS)
def test_a_box_is_tight_on_its_object(demo, name, monkeypatch):
    monkeypatch.setattr(drawing, "SHADOW", 0)
    label = demo.classes.index(name)
    for box in np.flatnonzero(demo.boxes.label == label)[:4]:
        row = demo.boxes.image[box]
        alone, empty = (
            replace(demo, boxes=Boxes(demo.boxes.image[s], demo.boxes.label[s], demo.boxes.xywh[s]))
            for s in (slice(box, box + 1), slice(0))
        )
        ys, xs = np.nonzero((pixels(alone, row) != pixels(empty, row)).any(axis=2))
        x, y, w, h = demo.boxes.xywh[box]
        drawn = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
        assert drawn == pytest.approx([x, y, x + w, y + h], abs=1)
