"""Files as tools really write them, each against its expected.json."""

import json
import re
from pathlib import Path

import pytest

from spml_core.readers.photos import open_photo
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import USER_FILES, boxes_of, refusal

CASES = {
    path.parent.name: json.loads(path.read_bytes()) for path in USER_FILES.glob("*/expected.json")
}
# expected.json gives each cause. One line must hold these numbers, names and flags, in this order.
NAMED = {
    "captions": ["--captions"],
    "csv-headerless": ["header.*filename.*class.*xmin"],
    "duplicate-image-ids": [r"\b1\b.*img1.jpg.*img2.jpg"],
    "exif-ignored": ["EXIF.*img1.jpg"],
    "foreign-paths": ["^3 .*by file name"],
    "lvis": ["LVIS"],
    "outside-image": ["^2 .*clipped", "^1 .*outside"],
    "panoptic": ["segments_info"],
    "polygon-only": ["^8 .*polygon"],
    "rle-only": ["^8 .*RLE"],
    "split-category-ids": ["ids.*name"],
    "truncated-image": ["^1 .*truncated.*img2.jpg", "^img2.jpg.*truncated"],
    "unknown-category": [r"categories.*\b7\b.*\b9\b.*null.*\b10\b"],
    "voc-stale-header": ["^2 .*<filename>", "^2 sizes"],
    "yolo-stray-files": ["^1 .*labels/img9.txt"],
    "zero-area": ["^2 .*area"],
}


@pytest.mark.parametrize("name", sorted(CASES))
def test_case(name):
    case = CASES[name]
    inputs = [case["input"]] if isinstance(case["input"], str) else case["input"]
    path, test = [USER_FILES / name / file for file in inputs] + [None] * (2 - len(inputs))
    if "refuse" in case:
        said = refusal(path)
    else:
        dataset = read_dataset(path, test=test)
        expected = CASES["clean"]["boxes"] if case.get("same_as_clean") else case["boxes"]
        assert {
            Path(photo).name: boxes_of(dataset, row) for row, photo in enumerate(dataset.photos)
        } == {
            file: sorted((label, box) for label, boxes in by_class.items() for box in boxes)
            for file, by_class in expected.items()
        }
        assert list(dataset.classes) == case.get("classes", list(dataset.classes))
        shown = [open_photo(dataset, row) for row in range(len(dataset))]
        assert {(photo.image.mode, photo.image.size) for photo in shown} == {("RGB", (200, 100))}
        said = "\n".join([*dataset.warnings, *(line for photo in shown for line in photo.warnings)])
    for pattern in NAMED[name] if case.keys() & {"warn", "refuse"} else []:
        assert re.search(pattern, said, re.MULTILINE)


@pytest.mark.parametrize(
    "path",
    [
        "clean",
        "utf8-bom",
        "missing-optional",
        "zero-based-ids",
        "exif-applied",
        "voc-difficult",
        "yolo-edge-rounding",
        "csv-image-size-columns",
    ],
)
def test_an_ordinary_file_has_nothing_to_report(path):
    (unread,) = read_dataset(USER_FILES / path).warnings
    assert unread.startswith("1 file") and unread.endswith("/expected.json.")


def test_mask_areas_are_kept_only_where_there_are_masks():
    assert read_dataset(USER_FILES / "clean").boxes.mask_area is None
    boxes = read_dataset(USER_FILES / "area-is-mask-area").boxes
    assert boxes.mask_area.tolist() == [600, 2400, 200, 1500, 0, 2100, 600, 1000]
