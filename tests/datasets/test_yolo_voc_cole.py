import re
from pathlib import Path

import numpy as np
import pytest

from spml_core.datasets.splits import cole_order
from spml_core.readers.formats.cole import feature_files
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import (
    CLASSES,
    boxes_of,
    coco,
    objects,
    photos,
    refusal,
    report,
    tally,
    voc,
    write,
    yolo,
)

YAML = f"train: images\nval: images\nnames: {CLASSES}\n"


def one_image(folder, lines, yaml=YAML):
    files = {"data.yaml": yaml, "labels/img0.txt": lines} | photos("images/img{}.jpg", [0])
    return write(folder, files)


@pytest.mark.parametrize(
    ("lines", "yaml"),
    [
        ("0 0.25 0.5 0.1 0.2", YAML.replace("\n", "\r")),
        ("0.0\t0,25\t0,5\t0,1\t0,2\r\n\r\n", YAML),
        ("0,0.25,0.5,0.1,0.2", YAML),
        ("0 0.25 0.5 0.1 0.2 0.93", YAML),
        ("0 0.25 0.5 0.1 0.2 0.3 0.3 0.9 0.9", YAML + "kpt_shape: [2, 2]"),
        ("0 0.2 0.4 0.3 0.4 0.3 0.6", YAML),
    ],
)
def test_yolo_lines(lines, yaml, tmp_path):
    assert boxes_of(read_dataset(one_image(tmp_path, lines, yaml)), 0) == [
        ("cat", [40, 40, 20, 20])
    ]


def test_yolo_polygons_have_mask_areas(tmp_path):
    dataset = read_dataset(one_image(tmp_path, "0 0.2 0.4 0.3 0.4 0.3 0.6"))
    assert dataset.boxes.mask_area == pytest.approx([200])


def test_yolo_names_stay_text_and_bad_lines_are_named(tmp_path):
    lines = "0 .5 .5 .1 .1\n1 .5 .5\n1 .5 .5 .2 .2"
    dataset = read_dataset(one_image(tmp_path, lines, "names: [no, 007]"))
    assert dataset.classes == ("no", "007")
    assert "labels/img0.txt, line 2" in report(dataset)


@pytest.mark.parametrize(
    ("lines", "yaml", "cause"),
    [
        ("3 .5 .5 .1 .1", YAML, r"img0.txt, line 1\D+3\D+3\b"),
        ("0 50 50 20 20", YAML, "seem to be pixels"),
        ("0 .5 .5 .1 .1", YAML + "nc: 4", r"nc: 4\D+3\b"),
        ("0 .5 .5 .1 .1", "names: [cat", "data.yaml.*line 1, column 8"),
        ("0 .5 .5 .1 .1", "train: images", "data.yaml.*'names'"),
        ("0 .5 .5 .1 .1", "a: &a [x, x]\nb: &b [*a, *a]\nnames: [*b, *b]", "cannot be read"),
        ("0 .5 .5 .1 .1", "names: " + "[" * 500 + "]" * 500, "depth"),
    ],
)
def test_yolo_refusals(lines, yaml, cause, tmp_path):
    assert re.search(cause, refusal(one_image(tmp_path, lines, yaml) / "data.yaml"))


def test_yolo_without_its_images_asks_for_them(tmp_path):
    export = write(
        tmp_path / "export", {"classes.txt": "\n".join(CLASSES)} | yolo("labels/0a1b2c3d-img{}.txt")
    )
    assert "--images" in refusal(export)
    dataset = read_dataset(export, images=write(tmp_path / "camera", photos("day 1/img{}.jpg")))
    assert boxes_of(dataset, dataset.find("img7.jpg")) == sorted(objects(7))


def test_a_yaml_file_kept_apart_is_not_followed_until_the_folder_is_named(tmp_path):
    write(tmp_path, {"cfg/pets.yaml": "path: ../pets\n" + YAML})
    write(tmp_path / "pets", yolo("labels/img{}.txt") | photos("images/img{}.jpg"))
    assert "--images" in refusal(tmp_path / "cfg/pets.yaml")
    for folder in ("pets", "pets/images"):
        assert (
            read_dataset(tmp_path / "cfg/pets.yaml", images=tmp_path / folder).labels.present.sum()
            == 22
        )


def test_yolo_subsets_may_reuse_names_and_one_may_be_absent(tmp_path):
    yaml = f"train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: {CLASSES}"
    files = (
        {"data.yaml": yaml} | yolo("train/labels/{}.txt", [0]) | yolo("test/labels/{}.txt", [0, 1])
    )
    files |= photos("train/images/{}.jpg", [0, 1]) | photos("test/images/{}.jpg", [0, 1])
    dataset = read_dataset(write(tmp_path, files))
    assert dataset.labels.present.sum(axis=1).tolist() == [2, 0, 2, 2]
    assert tally(dataset, "YAML", ": val.") == 1


def test_voc_parts_are_not_objects_and_a_declared_encoding_is_kept(tmp_path):
    hand = "<part><name>hand</name><bndbox><xmin>1</xmin></bndbox></part>"
    text = voc("a", [0])["a"].replace("<object>", "<object>" + hand).replace("cat", "猫")
    write(tmp_path, {"a.xml": ('<?xml version="1.0" encoding="GBK"?>' + text).encode("gbk")})
    assert boxes_of(read_dataset(tmp_path), 0) == [objects(0)[1], ("猫", objects(0)[0][1])]


def test_voc_annotations_folder_finds_its_photographs_and_a_broken_file_is_named(tmp_path):
    write(tmp_path, voc("Annotations/img{}.xml") | photos("JPEGImages/img{}.jpg"))
    assert all(read_dataset(tmp_path / "Annotations").photos)
    write(tmp_path, {"Annotations/img3.xml": "<annotation><object>"})
    assert "img3.xml is truncated" in refusal(tmp_path)


def cole_folder(folder, **ids_by_phase):
    files = {}
    for phase, ids in ids_by_phase.items():
        labels = np.zeros((len(ids), 80))
        labels[:, [0, 16]] = 1
        names = [f"{phase}2014/COCO_{phase}2014_{image_id:012}.jpg" for image_id in ids]
        files[f"formatted_{phase}_labels.npy"] = labels
        files[f"formatted_{phase}_images.npy"] = np.array(names)
        files[f"{phase}_features_imagenet_resnet50.npy"] = np.ones((len(ids), 4))
    return write(folder, files)


def test_a_cole_folder_keeps_its_row_order_and_gets_cocos_names(tmp_path):
    folder = cole_folder(tmp_path / "data" / "coco", train=[100, 25, 9], val=[139, 42])
    dataset = read_dataset(folder)
    assert dataset.image_ids == ("100", "25", "9", "139", "42")
    assert [cole_order(dataset, part).tolist() for part in (0, 1)] == [[0, 1, 2], [3, 4]]
    assert dataset.classes == ("person", "dog")
    pair = [folder / f"{phase}_features_imagenet_resnet50.npy" for phase in ("train", "val")]
    for place in (folder, folder.parent, folder / "formatted_train_labels.npy"):
        assert feature_files(place, Loader()) == pair
    pair[1].unlink()
    assert feature_files(folder, Loader()) == []


def test_cole_rows_in_another_order_keep_it(tmp_path):
    dataset = read_dataset(cole_folder(tmp_path, train=[25, 100, 9, 3]))
    assert cole_order(dataset, 0).tolist() == [0, 1, 2, 3]


def test_cole_order_of_a_coco_file_is_by_id_as_text(tmp_path):
    document = coco()
    document["annotations"] = document["annotations"][:-2]
    dataset = read_dataset(write(tmp_path, {"a.json": document}))
    assert [dataset.image_ids[row] for row in cole_order(dataset, 0)] == [
        "1",
        "10",
        "11",
        *"23456789",
    ]


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_cole_object_arrays_are_refused_without_unpickling(tmp_path):
    folder = cole_folder(tmp_path / "coco", train=[1])
    write(folder, {"formatted_train_images.npy": np.array([Tripwire(tmp_path / "loaded")])})
    assert "never loaded" in refusal(folder)
    assert not (tmp_path / "loaded").exists()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (np.ones((3, 80)), "(3, 80)"),
        (-np.ones((2, 80)), "0 and 1"),
        (b"\x93NUMPY\x01", "truncated"),
    ],
)
def test_cole_refusals(labels, cause, tmp_path):
    write(cole_folder(tmp_path, train=[1, 2]), {"formatted_train_labels.npy": labels})
    assert cause in refusal(tmp_path)


def test_cole_file_names_that_are_not_text_are_refused(tmp_path):
    path = cole_folder(tmp_path, train=[1, 2]) / "formatted_train_images.npy"
    path.write_bytes(path.read_bytes()[:-4] + b"\xff" * 4)
    assert "damaged" in refusal(tmp_path)
