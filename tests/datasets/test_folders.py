"""Class folders, folders with several formats, and one photograph under several ids."""

import numpy as np
import pytest

from spml_core.readers.parts.photo_search import _nearness
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import (
    CLASSES,
    boxes_of,
    coco,
    filed,
    jpeg,
    marks_csv,
    objects,
    offers_every_format,
    photos,
    refusal,
    report,
    states_of,
    voc,
    write,
    yolo,
)


def classes_by_photo(dataset):
    return {
        photo[-5]: (dataset.split_names[row], *sorted(states_of(dataset, row)[0]))
        for row, photo in enumerate(dataset.photos)
    }


@pytest.mark.parametrize(
    "layout", ["{s}/{c}", "{c}/{s}", "data/seg_{s}/seg_{s}/{c}", "{s}/images/{c}/day"]
)
def test_subsets_and_a_class_called_train(layout, tmp_path):
    places = [
        ("train", "cat"),
        ("train", "train"),
        ("val", "cat"),
        ("test", "cat"),
        ("test", "train"),
    ]
    if layout != "{s}/{c}":  # only its place tells the vehicle from the subset
        places = [(s, "tram" if c == "train" else c) for s, c in places]
    files = filed(*(f"{layout.format(s=s, c=c)}/{n}" for n, (s, c) in enumerate(places)))
    dataset = read_dataset(write(tmp_path, files))
    assert classes_by_photo(dataset) == {str(n): place for n, place in enumerate(places)}
    assert not dataset.labels.absent.any()
    assert not read_dataset(tmp_path, complete=True).labels.unknown.any()


def test_copies_and_links_are_one_image_and_namesakes_are_two(tmp_path):
    files = filed("cat/1", "dog/1", "cat/2", "train/renamed 2", "dog/3") | {
        "cat/3.jpg": jpeg() + b"x"
    }
    write(tmp_path, {"elsewhere/4.jpg": jpeg() + b"4"})
    folder = write(tmp_path / "sorted", files | filed("loose 5"))
    for name in ("cat", "train"):
        (folder / name / "4.jpg").symlink_to(tmp_path / "elsewhere/4.jpg")
    dataset = read_dataset(folder)
    assert {name: states_of(dataset, row)[0] for row, name in enumerate(dataset.file_names)} == {
        "cat/1.jpg": {"cat", "dog"},
        "cat/2.jpg": {"cat", "train"},
        "cat/3.jpg": {"cat"},
        "dog/3.jpg": {"dog"},
        "cat/4.jpg": {"cat", "train"},
    }
    assert "loose 5.jpg" in report(dataset)
    assert len(read_dataset(folder, within=folder)) == 4


def test_a_photograph_in_train_and_test_is_only_tested_on(tmp_path):
    files = filed("train/cat/1", "train/dog/2", "train/cat/3", "test/dog/1", "test/cat/4")
    assert classes_by_photo(read_dataset(write(tmp_path, files)))["1"] == ("test", "cat", "dog")


def test_folders_are_not_taken_for_classes_beside_unread_annotations_or_masks(tmp_path):
    folder = write(tmp_path / "a", filed("day/1", "night/2") | {"day/1.json": {"shapes": []}})
    assert "--format folders" in refusal(folder)
    assert read_dataset(folder, format="folders").classes == ("day", "night")
    assert offers_every_format(refusal(write(tmp_path / "b", filed("images/1", "masks/1"))))


@pytest.mark.parametrize(
    ("files", "other"),
    [
        ({"a.json": coco(range(4))}, "coco"),
        ({"classes.txt": "\n".join(CLASSES)} | yolo("labels/img{}.txt", range(4)), "yolo"),
        ({"some.csv": marks_csv(range(4))}, "labels"),
    ],
)
def test_the_whole_format_is_read_and_another_can_be_chosen(files, other, tmp_path):
    write(tmp_path, files | voc("Annotations/img{}.xml") | photos("images/img{}.jpg"))
    dataset = read_dataset(tmp_path)
    assert len(dataset.boxes.image) == 22
    assert f"--format {other}" in report(dataset)
    assert read_dataset(tmp_path, format=other).labels.present.sum() == 8


def test_a_choice_for_tables_is_not_silently_dropped(tmp_path):
    path = write(tmp_path, {"a.json": coco()}) / "a.json"
    assert "--split-column" in refusal(path, split_column="x")
    assert read_dataset(path, ignore="Dog").classes == ("cat", "traffic light")


def test_turned_boxes_become_the_box_around_their_corners(tmp_path):
    document = coco([0])
    document["annotations"][0]["attributes"] = {"rotation": 30}
    angle = "<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>"
    xml = voc("a", [0])["a"].replace("</bndbox>", "</bndbox>" + angle, 1)
    (_, (x, y, w, h)), other = objects(0)
    corners = (
        np.array([w + h * 1j, w - h * 1j, -w + h * 1j, -w - h * 1j]) / 2 * np.exp(np.pi / 6 * 1j)
    )
    xs, ys = x + w / 2 + corners.real, y + h / 2 + corners.imag
    expected = np.round([xs.min(), ys.min(), np.ptp(xs), np.ptp(ys)], 2).tolist()
    for name, content in (("a.json", document), ("a.xml", xml)):
        dataset = read_dataset(write(tmp_path, {name: content}) / name)
        assert boxes_of(dataset, 0) == [("cat", expected), other]


def test_two_annotators_boxes_count_each_object_once(tmp_path):
    document = coco([0, 1, 0, 1])
    first, second = document["annotations"][4:6]
    first["bbox"] = [value + 1 for value in first["bbox"]]
    second["category_id"] = 3
    dataset = read_dataset(write(tmp_path, {"a.json": document}) / "a.json")
    assert boxes_of(dataset, 0) == [*objects(0), ("traffic light", objects(0)[1][1])]
    assert (len(dataset), boxes_of(dataset, 1)) == (2, objects(1))
    (line,) = [line for line in dataset.warnings if "disagree" in line]
    assert "img0.jpg" in line and "img1.jpg" not in line


def test_photographs_without_xml_and_damaged_ones_are_reported(tmp_path):
    files = voc("Annotations/img{}.xml", range(4)) | photos("JPEGImages/img{}.jpg", range(5))
    files |= {"JPEGImages/img1.jpg": jpeg("cut")[:-40], "JPEGImages/img2.jpg": "<html>"}
    files |= {"JPEGImages/img3.jpg": jpeg() + b"a maker's notes"} | photos("Masks/img{}.png", [9])
    notes = read_dataset(write(tmp_path, files)).warnings
    named = {note.rpartition(": ")[2] for note in notes}
    assert named == {"JPEGImages/img4.jpg, Masks/img9.png.", "img1.jpg.", "img2.jpg."}


def test_a_photograph_on_another_drive_is_merely_far():
    assert _nearness(r"D:\pets", r"C:\labels", None) < _nearness(r"C:\pets", r"C:\labels", None)


def nested(tops, subfolders):
    places = [f"{top}/{below}" for top in tops.split() for below in subfolders.split()]
    return filed(*(f"{place}/{number}" for number, place in enumerate(places)))


@pytest.mark.parametrize(
    ("tops", "subfolders", "classes"),
    [
        ("site1 site2", "cat dog", "cat dog"),
        ("2023-05 2024_trip", "cat dog", "cat dog"),
        ("2023/cam1 2023/cam2 2024/cam1 2024/cam2", "cat dog", "cat dog"),
        ("train/site1 train/site2 test/site1", "cat dog", "cat dog"),
        ("cat dog", "batch1 batch2", "cat dog"),
        ("mask no_mask", "images", "mask no_mask"),
    ],
)
def test_the_class_level_is_proposed(tops, subfolders, classes, tmp_path):
    dataset = read_dataset(write(tmp_path, nested(tops, subfolders)))
    assert list(dataset.classes) == classes.split()
    for row, photo in enumerate(dataset.photos):
        assert states_of(dataset, row)[0] == set(classes.split()) & set(photo.split("/"))


def test_two_fair_levels_are_asked_about_and_any_can_be_chosen(tmp_path):
    write(tmp_path, nested("cat dog", "day night") | filed("dog/9"))
    assert "--class-level 2" in refusal(tmp_path)
    chosen = {level: read_dataset(tmp_path, class_level=level) for level in (1, 2, -1, -2)}
    assert {level: (len(each), *each.classes) for level, each in chosen.items()} == {
        1: (5, "cat", "dog"),
        2: (4, "day", "night"),
        -1: (5, "day", "dog", "night"),
        -2: (4, "cat", "dog"),
    }
    assert all("--class-level" in refusal(tmp_path, class_level=level) for level in (0, 3, "top"))
