import gzip
import json
import math
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spml_core.errors import UserError
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import boxes_of, coco, refusal, report, write


@pytest.fixture
def read(tmp_path):
    return lambda content: read_dataset(write(tmp_path, {"a.json": content}) / "a.json")


def changed(section, change):
    document = coco()
    document[section] = [record | change(record) for record in document[section]]
    return document


def first_changed(section, **fields):
    document = coco()
    document[section][0] |= fields
    return document


def nested_in_images():
    document = coco()
    records = document.pop("annotations")
    for image in document["images"]:
        image["annotations"] = [record for record in records if record["image_id"] == image["id"]]
    return document


def with_keys(box):
    return dict(zip(("x", "y", "width", "height"), box, strict=True))


SAME = {
    "gzip": gzip.compress(json.dumps(coco()).encode()),
    "UTF-16": json.dumps(coco()).encode("utf-16"),
    "UTF-16 without a mark": json.dumps(coco()).encode("utf-16-le"),
    "ids as text": changed("annotations", lambda r: {"image_id": str(r["image_id"])}),
    "ids as floats": changed("images", lambda r: {"id": float(r["id"])}),
    "sizes as text": changed("images", lambda r: {"width": "200", "height": "100.0"}),
    "numbers as text": changed("annotations", lambda r: {"bbox": [str(v) for v in r["bbox"]]}),
    "box as text": changed("annotations", lambda r: {"bbox": str(r["bbox"])}),
    "box in a list": changed("annotations", lambda r: {"bbox": [r["bbox"]]}),
    "box with keys": changed("annotations", lambda r: {"bbox": with_keys(r["bbox"])}),
    "NaN area": changed("annotations", lambda r: {"area": math.nan}),
    "empty masks": changed("annotations", lambda r: {"segmentation": [[]], "area": 5}),
    "one annotation id": changed("annotations", lambda r: {"id": 0}),
    "categories reversed": coco() | {"categories": coco()["categories"][::-1]},
    "categories by id": coco() | {"categories": {"1": "cat", "2": "dog", "3": "traffic light"}},
    "lists of lists": coco() | {"annotations": [[record] for record in coco()["annotations"]]},
    "annotations in images": nested_in_images(),
    "wrapped": {"dataset": coco()},
}


@pytest.mark.parametrize("kind", SAME)
def test_other_spellings_give_the_clean_result(kind, read):
    clean, other = read(coco()), read(SAME[kind])
    assert (other.key, other.warnings) == (clean.key, clean.warnings)


REPAIRED = {
    "1 repeated image record": coco() | {"images": coco()["images"] + coco()["images"][:1]},
    "22 repeated annotation records": coco() | {"annotations": coco()["annotations"] * 2},
    "2 items of 'annotations'": coco() | {"annotations": [None, *coco()["annotations"], "x"]},
    "1 box with swapped corners": first_changed("annotations", bbox=[50, 50.5, -40, -30.5]),
}


@pytest.mark.parametrize("line", REPAIRED)
def test_repairs_give_the_clean_result_and_are_counted(line, read):
    dataset = read(REPAIRED[line])
    assert dataset.key == read(coco()).key
    assert line in report(dataset)


@pytest.mark.parametrize(
    "fields",
    [{"bbox": box} for box in (None, [1, 2, 3], [1, 2, math.inf, 4], [1, None, 3, 4], "n/a", 7)]
    + [{"image_id": 99}],
)
def test_an_unusable_annotation_is_skipped_and_counted(fields, read):
    dataset = read(first_changed("annotations", **fields))
    assert [label for label, _ in boxes_of(dataset, 0)] == ["dog"]
    assert "1 annotation " in report(dataset)


def test_rounding_at_the_edge_is_clipped_without_a_report(read):
    dataset = read(first_changed("annotations", bbox=[160.01, -0.01, 40, 30]))
    assert boxes_of(dataset, 0)[0] == ("cat", [160.01, 0, 39.99, 29.99])
    assert "clipped" not in report(dataset)


def test_a_file_without_any_box_gives_labels_alone(read):
    dataset = read(changed("annotations", lambda r: {"bbox": None}))
    assert dataset.boxes is None
    assert np.array_equal(dataset.labels.present, read(coco()).labels.present)


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["Möwe", "café", "Fußgänger"], "cp1252"),
        (["kočka", "kůň", "čáp"], "cp1250"),
        (["кошка", "собака", "светофор"], "cp1251"),
        (["ねこ", "いぬ", "信号機"], "cp932"),
    ],
)
def test_legacy_encodings_are_read_and_reported(names, encoding, read):
    document = changed("categories", lambda r: {"name": names[r["id"] - 1]})
    dataset = read(json.dumps(document, ensure_ascii=False).encode(encoding))
    assert list(dataset.classes) == names
    assert encoding[2:] in report(dataset)


def test_a_given_encoding_overrides_the_guess(tmp_path):
    path = write(tmp_path, {"a.csv": "file,labels\na.jpg,niño;árbol".encode("cp850")}) / "a.csv"
    assert read_dataset(path, encoding="cp850").classes == ("niño", "árbol")
    for wrong in ("utf-8", "klingon"):
        assert f"{wrong}." in refusal(path, encoding=wrong)


def as_corners(record):
    x, y, w, h = record["bbox"]
    return {"bbox": [x, y, x + w, y + h]}


REFUSED = {
    "is empty": "",
    "is truncated": json.dumps(coco())[:500],
    "truncated or damaged gzip": gzip.compress(json.dumps(coco()).encode())[:-30],
    "not valid JSON": "{'images': [], 'annotations': []}",
    "DOCTYPE html": "<!DOCTYPE html><html><body>Sign in<br></body></html>",
    "git-lfs": "version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
    "not text": b"\xff\xd8\xff\xe0\0\x10JFIF",
    "not a COCO file": {"name": "package"},
    "has no annotations": coco() | {"annotations": []},
    "has no categories": coco() | {"categories": []},
    "duplicate category id 2": first_changed("categories", id=2),
    "has no id": first_changed("images", id=None),
    "seem to be corners": changed("annotations", as_corners),
    "seem to be fractions": changed(
        "annotations", lambda r: {"bbox": [v / 200 for v in r["bbox"]]}
    ),
    "several COCO datasets": {"train": coco(), "val": coco()},
    "depth": '{"info": ' + "[" * 100_000 + "]" * 100_000 + "}",
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_file_and_the_cause(cause, tmp_path):
    message = refusal(write(tmp_path, {"a.json": REFUSED[cause]}) / "a.json")
    assert cause in message
    assert "a.json" in message


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
keys = st.sampled_from(["size", "counts", "x", "id"])
anything = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=6) | st.dictionaries(keys, inner), max_leaves=8
)
FIELDS = [(section, field) for section, records in coco().items() for field in (*records[0], None)]


@settings(max_examples=80)
@given(place=st.sampled_from(FIELDS), value=anything)
def test_any_value_anywhere_gives_possible_boxes_or_a_message(tmp_path_factory, place, value):
    section, field = place
    document = first_changed(section, **{field: value}) if field else coco() | {section: value}
    folder = write(tmp_path_factory.getbasetemp() / "any-value", {"a.json": document})
    with suppress(UserError):
        dataset = read_dataset(folder / "a.json")
        start, extent = np.hsplit(dataset.boxes.xywh, 2)
        sizes = dataset.sizes[dataset.boxes.image]
        assert (start >= 0).all() and (extent > 0).all()
        assert ((start + extent <= sizes + 1e-6) | (sizes == 0)).all()
        assert dataset.key
