import json

import numpy as np
import pytest
from pycocotools.coco import COCO

from spml_core.readers.reading import read_dataset
from tests.datasets.exports import refusal, report, write
from tests.support import reference


def test_the_reader_agrees_with_pycocotools(real_data):
    path = real_data / "coco-sample/annotations/instances_with_masks.json"
    dataset, oracle = read_dataset(path), COCO(path)
    records = [record for image_id in oracle.imgs for record in oracle.imgToAnns[image_id]]
    assert dataset.image_ids == tuple(map(str, oracle.imgs))
    np.testing.assert_allclose(dataset.boxes.xywh, [record["bbox"] for record in records])
    assert dataset.boxes.mask_area.tolist() == [record["area"] for record in records]
    names = [dataset.classes[label] for label in dataset.boxes.label]
    assert names == [oracle.cats[record["category_id"]]["name"] for record in records]


def test_boxes_and_areas_derived_from_masks_agree_with_the_official_ones(real_data, tmp_path):
    path = real_data / "coco-sample/annotations/instances_with_masks.json"
    document = json.loads(path.read_bytes())
    for record in document["annotations"]:
        del record["bbox"], record["area"]
    official, derived = read_dataset(path), read_dataset(write(tmp_path, {"a.json": document}))
    np.testing.assert_allclose(derived.boxes.xywh, official.boxes.xywh, atol=1.01)
    assert np.median(np.abs(derived.boxes.mask_area / official.boxes.mask_area - 1)) < 0.001


def test_train2014_keeps_every_label(real_data):
    dataset = read_dataset(real_data / "coco-2014-annotations/instances_train2014.json.gz")
    assert len(dataset.splits.rows) == reference("bias")["labelled_images"]
    assert dataset.labels.present.sum() == reference("bias")["positive_labels"]
    assert "box" not in report(dataset)


def test_the_sample_opens_as_a_folder(real_data):
    dataset = read_dataset(real_data / "coco-sample")
    assert np.bincount(dataset.part).tolist() == [5058, 1496]
    assert [len(rows) for rows in dataset.splits.by_name().values()] == [4045, 1011, 1496]
    assert all(dataset.photos)
    assert len(dataset.captions.text) == 3836
    assert dataset.frequencies[dataset.classes.index("person")] == 25766


@pytest.mark.parametrize(
    ("path", "images", "boxes"),
    [
        ("voc-sample", 100, 273),
        ("exports/roboflow", 29, 376),
        ("exports/lvis", 100, 977),
        ("exports/datumaro/instances_val.json", 1, 2),
        ("exports/datumaro/2007_000001.xml", 1, 2),
        ("exports/raccoon-voc-csv/raccoon-1.xml", 1, 1),
        ("exports/raccoon-voc-csv/test_labels.csv", 40, 44),
        ("exports/sagemaker-yolo/squirrelsandnuts_train_10images.zip", 11, 11),
    ],
)
def test_exports_open(path, images, boxes, real_data, tmp_path):
    dataset = read_dataset(real_data / path, unpack_to=tmp_path)
    assert (len(dataset), len(dataset.boxes.image)) == (images, boxes)


@pytest.mark.parametrize("kind", ["panoptic", "captions"])
def test_other_tasks_are_refused(kind, real_data):
    path = real_data / f"exports/datumaro/{kind}_val.json"
    _, cause = refusal(path).split(path.name)
    assert [task for task in ("panoptic", "captions") if task in cause] == [kind]
