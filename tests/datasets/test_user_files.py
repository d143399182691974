"""Files as tools really write them, each against its expected.json."""

import json
import re
from pathlib import Path

import pytest

from spml_core.datasets.photos import open_photo
from spml_core.datasets.reading import read_dataset
from tests.datasets.exports import USER_FILES, boxes_of, refusal

CASES = {
    path.parent.name: json.loads(path.read_bytes()) for path in USER_FILES.glob("*/expected.json")
}
# expected.json gives each cause; these are our words for it.
WORDING = {
    "captions": ["captions file", "no boxes"],
    "csv-headerless": ["no header row", "filename, class, xmin, ymin, xmax, ymax"],
    "duplicate-image-ids": [r"duplicate image id 1 \(img1.jpg and img2.jpg\)"],
    "exif-ignored": ["EXIF rotation ignored to match the declared size: img1.jpg"],
    "foreign-paths": ["3 images found by basename"],
    "lvis": ["not exhaustively annotated", "biased"],
    "outside-image": ["2 boxes clipped", "1 box wholly outside"],
    "panoptic": ["panoptic", "segments_info"],
    "polygon-only": ["8 boxes derived from polygons"],
    "rle-only": ["8 boxes derived from RLE masks"],
    "split-category-ids": ["Category ids differ", "by name"],
    "truncated-image": ["img2.jpg is truncated"],
    "unknown-category": [r"7 \(annotation 9\)", r"null \(annotation 10\)", "not in categories"],
    "voc-stale-header": ["2 images matched by XML name", "2 sizes read"],
    "yolo-stray-files": ["no image skipped: labels/img9.txt"],
    "zero-area": ["2 zero-area boxes skipped"],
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
    for pattern in WORDING[name] if case.keys() & {"warn", "refuse"} else []:
        assert re.search(pattern, said)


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
    assert read_dataset(USER_FILES / path).warnings == ()


def test_mask_areas_are_kept_only_where_there_are_masks():
    assert read_dataset(USER_FILES / "clean").boxes.mask_area is None
    boxes = read_dataset(USER_FILES / "area-is-mask-area").boxes
    assert boxes.mask_area.tolist() == [600, 2400, 200, 1500, 0, 2100, 600, 1000]
