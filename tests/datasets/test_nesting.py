"""Every reader refuses nesting past the stated limit, and none runs out of stack."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spml_core.errors import UserError
from spml_core.readers.limits import NESTING
from spml_core.readers.parsing.documents import check_json_depth
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import coco, photos, refusal, write


def files(depth):
    deep = "[" * depth + '"cat"' + "]" * depth
    cell = deep.replace('"', '""')
    return {
        "id.json": json.dumps(coco()).replace('"id": 1,', f'"id": {deep},', 1),
        "info.json": json.dumps(coco() | {"info": "here"}).replace('"here"', deep),
        "table.json": f'[{{"file_name": "img1.jpg", "labels": {deep}}}]',
        "table.csv": f'file_name,labels\nimg1.jpg,"{cell}"\nimg2.jpg,dog\n',
        "data.yaml": f"names: {deep}",
        "img1.xml": f"<annotation>{'<object>' * depth}{'</object>' * depth}</annotation>",
    }


@pytest.mark.parametrize("depth", [NESTING + 1, 900, 2_000])
@pytest.mark.parametrize("name", files(0))
def test_deep_nesting_is_refused(tmp_path, name, depth):
    folder = write(tmp_path, {name: files(depth)[name]} | photos("img{}.jpg", [1, 2]))
    assert f"{NESTING} levels" in refusal(folder / name)


def test_nesting_at_the_limit_is_read(tmp_path):
    folder = write(tmp_path, {"a.json": files(NESTING - 1)["info.json"]})
    assert len(read_dataset(folder / "a.json")) == len(coco()["images"])


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


words = st.text('[]{}"\\\n/ué', max_size=6)


@given(st.recursive(words, lambda inner: st.lists(inner) | st.dictionaries(words, inner)))
def test_brackets_and_escapes_within_strings_do_not_count(value):
    room = NESTING - depth_of(value)
    text = ("[" * room + json.dumps(value) + "]" * room).encode()
    check_json_depth(text, "a.json")
    with pytest.raises(UserError):
        check_json_depth(b"[" + text + b"]", "a.json")
