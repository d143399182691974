"""Image-level labels as people keep them, each against its expected.json."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest

from spml_core.readers.parts.choices import Ambiguous
from spml_core.readers.reading import read_dataset
from tests.datasets.exports import boxes_of, options_of, states_of
from tests.support import FIXTURES

FILES = FIXTURES / "label-files"
CASES = {path.parent.name: json.loads(path.read_bytes()) for path in FILES.glob("*/expected.json")}
TABLES = sorted(name for name, case in CASES.items() if case["input"].endswith((".csv", ".txt")))


def assert_gives(dataset, case, spelled=str):
    rows = {name: dataset.find(spelled(name)) for name in case["present"]}
    assert len(dataset) == case.get("images", len(rows))
    for name, row in rows.items():
        present, unknown = states_of(dataset, row)
        assert present == set(map(spelled, case["present"][name]))
        assert unknown == set(map(spelled, case.get("unknown", {}).get(name, [])))
    if "test" in case:
        assert sorted(dataset.splits.test) == sorted(rows[name] for name in case["test"])
    for name, box in case.get("box", {}).items():
        assert box in [found for _, found in boxes_of(dataset, rows[name])]


@pytest.mark.parametrize("name", sorted(CASES))
def test_case(name):
    case = CASES[name]
    path, options = FILES / name / case["input"], options_of(case.get("flags", []))
    assert_gives(read_dataset(path, **options), case)
    if options and "without_flags" not in case:
        try:
            assert_gives(read_dataset(path), case)
        except Ambiguous as refusal:
            readings = [
                said for doubt in refusal.proposal.doubts for said in doubt.readings.values()
            ]
            assert any(said.given().keys() & options.keys() for said in readings)
            assert all(said.flags() in str(refusal) for said in readings)


def with_delimiter(delimiter):
    def change(text):
        if ";labels" in text or "," not in text:
            return text
        csv.writer(out := io.StringIO(), delimiter=delimiter).writerows(
            csv.reader(io.StringIO(text))
        )
        return out.getvalue()

    return change


CHANGES = {
    "semicolons": with_delimiter(";"),
    "tabs": with_delimiter("\t"),
    "bars": with_delimiter("|"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "a title": lambda text: "Labels of the pets\n" + text,
    "a title with a comma": lambda text: "Pets, second pass\n\n" + text,
    "capitals": str.upper,
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", TABLES)
def test_the_way_it_is_saved_changes_nothing(name, change, tmp_path):
    case, folder = CASES[name], Path(shutil.copytree(FILES / name, tmp_path / name))
    options = options_of(case.get("flags", []))
    encoding = options.get("encoding", "utf-8")
    for path in folder.glob("*.[ct][sx][vt]"):
        if path.name == case["input"] or change == "capitals":
            path.write_bytes(CHANGES[change](path.read_text(encoding)).encode(encoding))
    dataset = read_dataset(folder / case["input"], **options)
    assert_gives(dataset, case, str.upper if change == "capitals" else str)
