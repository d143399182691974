"""Copies become one photograph, and nothing in a held-out split has a twin in training."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from spml_core.datasets.dataset import SIGNATURE
from spml_core.datasets.splits import hold_out
from spml_core.readers import near_duplicates
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import boxes_of, coco, jpeg, labels_of, photos, refusal, tally, write
from tests.support import FIXTURES

CASES = FIXTURES / "photo-files"


def resaved(content, quality=60):
    image = Image.open(io.BytesIO(content))
    image.reduce(2).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def table(rows, header="file_name,labels"):
    return "\n".join([header, *(",".join(map(str, row)) for row in rows)]) + "\n"


def labelled(numbers, *more):
    return [(f"{n}.jpg", ["cat", "dog", "cat;dog"][n % 3], *more) for n in numbers]


def splits_by(dataset, group_of):
    found = {}
    for name, split in zip(dataset.file_names, dataset.split_names, strict=True):
        found.setdefault(group_of(name), set()).add(str(split))
    return found


def test_copies_in_class_folders_are_one_photograph_under_its_original_name():
    dataset = read_dataset(CASES / "identical-copies-leak/photos")
    assert len(dataset) == len(dataset.copies.paths) == tally(dataset, "identical") == 15
    assert not any("(1)" in name for name in dataset.file_names)
    dataset = read_dataset(CASES / "identical-copies-leak/two-classes")
    assert sorted(labels_of(dataset)[dataset.find("a.jpg")]) == ["cat", "dog"]
    assert sorted(Path(path).name for path in dataset.copies.paths) == ["a (1).jpg", "b.jpg"]


def test_the_training_copy_of_a_test_photograph_is_left_out():
    dataset = read_dataset(CASES / "identical-copies-leak/table/labels.csv")
    contents = [Path(photo).read_bytes() for photo in dataset.photos]
    assert len(set(contents)) == len(dataset) == 18
    assert len(dataset.splits.test) == tally(dataset, "identical") == 9


def test_the_boxes_of_identical_files_are_joined_at_one_size(tmp_path):
    document = coco(range(6))
    document["images"].append({"id": 9, "file_name": "copy of 0.jpg", "width": 400, "height": 200})
    for category, box in ((1, [20, 40, 80, 61]), (3, [2, 4, 20, 40])):
        document["annotations"].append({"image_id": 9, "category_id": category, "bbox": box})
    files = photos("img{}.jpg", range(6)) | {"copy of 0.jpg": jpeg("img0.jpg"), "a.json": document}
    dataset = read_dataset(write(tmp_path, files))
    assert len(dataset) == 6
    assert boxes_of(dataset, 0) == [
        ("cat", [10, 20, 40, 30.5]),
        ("dog", [100, 5, 80.25, 60]),
        ("traffic light", [1, 2, 10, 20]),
    ]


def test_unreadable_files_are_in_no_split_and_are_not_copies_of_each_other(tmp_path):
    files = photos("{}.jpg", range(12)) | {"a.csv": table(labelled(range(12)))}
    files |= {"0.jpg": b"", "1.jpg": b"", "2.jpg": jpeg()[:100]}
    dataset = read_dataset(write(tmp_path, files))
    assert np.flatnonzero(dataset.split_names == "none").tolist() == [0, 1, 2]
    assert (tally(dataset, "0 bytes"), tally(dataset, "damaged")) == (2, 1)


def test_each_burst_stays_in_one_split():
    dataset = read_dataset(CASES / "bursts-leak/photos")
    scenes = splits_by(dataset, lambda name: name[:6])
    assert len(scenes) == len(set(dataset.groups.tolist())) == 18
    assert {len(found) for found in scenes.values()} == {1}
    assert [len(rows) for rows in dataset.splits.by_name().values()] == [55, 15, 20]


def test_a_resized_copy_of_a_test_photograph_is_not_trained_on(tmp_path):
    rows = labelled(range(20), "train") + labelled(range(20, 26), "test")
    files = photos("{}.jpg", range(26)) | {"a.csv": table(rows, "file_name,labels,split")}
    dataset = read_dataset(write(tmp_path, files | {"3.jpg": resaved(files["22.jpg"])}))
    assert dataset.splits.test.tolist() == list(range(20, 26))
    assert np.flatnonzero(dataset.split_names == "none").tolist() == [3]
    assert tally(dataset, "near duplicate", "3.jpg") == 1


def test_single_positives_that_repeat_the_pilot_are_not_trained_on(tmp_path):
    singles = table([(f"{n}.jpg", "cat") for n in range(12, 24)], "file_name,class")
    files = photos("{}.jpg", range(24)) | {"pilot.csv": table(labelled(range(12)))}
    files |= {"own.csv": singles, "12.jpg": files["0.jpg"], "13.jpg": resaved(files["1.jpg"])}
    write(tmp_path, files)
    dataset = read_dataset(tmp_path / "pilot.csv", single_positives=tmp_path / "own.csv")
    assert dataset.splits.train.tolist() == list(range(14, 24))
    assert len(dataset.splits.val) == len(dataset.splits.test) == 6


def test_a_fixed_camera_leaves_something_to_train_on_and_is_reported(tmp_path):
    frames = {f"{n}.jpg": resaved(jpeg(), 40 + n) for n in range(40)}
    own = labelled(range(30), "train") + labelled(range(30, 40), "test")
    for text in (table(labelled(range(40))), table(own, "file_name,labels,split")):
        dataset = read_dataset(write(tmp_path, frames | {"a.csv": text}))
        assert len(dataset.splits.train) >= 12
        assert not dataset.why_untrainable()
        assert [note.command for note in dataset.notes].count("--group-column") == 1


def test_a_group_column_keeps_each_patient_in_one_split(tmp_path):
    rows = [(*row, f"p{n // 4}") for n, row in enumerate(labelled(range(60)))]
    write(tmp_path, {"a.csv": table(rows, "file_name,labels,patient")})
    dataset = read_dataset(tmp_path, group_column="patient")
    patients = splits_by(dataset, lambda name: int(name[:-4]) // 4)
    assert {len(found) for found in patients.values()} == {1}
    assert [len(rows) for rows in dataset.splits.by_name().values()] == [40, 8, 12]
    assert dataset.classes == ("cat", "dog")
    assert "'ward'" in refusal(tmp_path, group_column="ward")
    write(tmp_path, {"a.csv": table(labelled(range(9), "p1"), "file_name,labels,patient")})
    assert "too few" in refusal(tmp_path, group_column="patient")


@pytest.mark.parametrize("count", [0, 1, 2, 3, 7, 100, 1013])
def test_without_groups_the_split_is_that_of_cole_et_al(count):
    rows = np.random.default_rng(count).permutation(count)
    order = np.random.RandomState(1200).permutation(count)
    held = rows[np.sort(order[count - round(0.2 * count) :])]
    assert hold_out(rows)[1].tolist() == held.tolist()
    assert hold_out(rows, groups=np.arange(count)[::-1])[1].tolist() == held.tolist()


def test_the_search_in_blocks_finds_what_comparing_all_pairs_finds(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = rng.normal(0, 30, (3000, SIGNATURE))
    vectors[1500:1700] = vectors[:200] + rng.normal(0, 14, (200, SIGNATURE))  # a cosine near 0.9
    signatures = vectors.clip(-127, 127).astype(np.int8)
    planted = {(n, n + 1500) for n in range(200)}
    assert set(map(tuple, near_duplicates.similar_pairs(signatures).tolist())) == planted
    monkeypatch.setattr(near_duplicates, "COMPARED_IN_FULL", 0)
    assert set(map(tuple, near_duplicates.similar_pairs(signatures).tolist())) == planted


def test_a_long_chain_is_cut_at_its_weakest_links():
    pairs = np.array([(n, n + 1) for n in range(999)])
    weakest_last = pairs[np.argsort(pairs[:, 1] % 80 == 0, kind="stable")]
    groups = near_duplicates.join(np.arange(1000), weakest_last, 100)
    assert (np.flatnonzero(np.diff(groups)) + 1).tolist() == list(range(80, 1000, 80))
