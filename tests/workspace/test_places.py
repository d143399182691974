"""A workspace that is moved, copied, read-only or missing its database."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from spml_core import Lab
from spml_core.readers.photos import open_photo
from spml_core.workspace.files import load_arrays
from spml_core.workspace.workspace import Workspace
from tests.release.surface import command, refusal


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_has_its_photographs(home):
    dataset = Workspace(home).stores()["zipped"].dataset
    assert all(Path(path).is_relative_to(home) and Path(path).is_file() for path in dataset.photos)
    assert open_photo(dataset, 0).image.size == (102, 77)


@pytest.mark.parametrize("written_by", ["the first release", "this version"])
def test_zipped_photographs_go_with_a_moved_or_copied_workspace(released, tmp_path, written_by):
    if written_by == "this version":
        shutil.rmtree(released)
        Lab().add("zipped", "scenes.zip")
    copy = shutil.copytree(released, tmp_path / "copy")
    moved = released.rename(tmp_path / "moved")
    assert_has_its_photographs(copy)
    Lab(copy).add("zipped", "scenes.zip")
    Lab(copy).add("zipped", "scenes.json")  # which brings none, and keeps those that are there
    assert_has_its_photographs(copy)
    assert len(list(copy.glob("imports/**/*.jpg"))) == 120
    Lab(copy).remove("zipped")
    Lab(copy).empty_trash()
    assert not list(copy.glob("imports/*"))
    assert_has_its_photographs(moved)


@pytest.mark.parametrize("earlier", ["/home/coco/spml/coco/val2017/", "C:\\spml\\coco\\val2017\\"])
def test_the_first_releases_downloads_are_found_in_their_new_place(filled, earlier):
    dataset = filled.stores()["twice"].dataset
    photos = tuple(earlier + name for name in dataset.file_names)
    store = filled.add("coco-val2017", replace(dataset, photos=photos, preset="coco-val2017"))
    assert store.dataset.photos[0] == str(filled.home / "coco" / "val2017" / "1.jpg")


def test_no_path_inside_the_workspace_is_stored(released):
    Lab().add("new", "scenes.zip")
    stored = load_arrays(Workspace().stores()["new"].file)["json"].tobytes().decode()
    assert '"imports/' in stored and str(released) not in stored


@pytest.mark.parametrize("how", ["emptied", "deleted", "without tables"])
def test_a_lost_database_is_refused_and_nothing_is_touched(released, how):
    database = released / "workspace.sqlite"
    database.unlink()
    if how == "emptied":
        database.touch()
        (released / "workspace.sqlite-wal").write_bytes(b"what could still be saved")
    if how == "without tables":
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("VACUUM")
    before = contents(released)
    for line in ("list", "add new scenes.json", "trash --empty"):
        assert "workspace.sqlite" in refusal(line)
    assert contents(released) == before


def test_an_older_backup_of_the_database_costs_no_files(released):
    backup = (released / "workspace.sqlite").read_bytes()
    command("add new scenes.zip")
    command("features new --from-npy scenes.npy --row-order file")
    (released / "workspace.sqlite").write_bytes(backup)
    before = contents(released / "datasets") | contents(released / "imports")
    command("trash --empty")
    assert contents(released / "datasets") | contents(released / "imports") == before


@pytest.mark.parametrize("migrated", [False, True])
def test_a_read_only_workspace_opens_for_reading(released, as_a_user, migrated):
    if migrated:
        Lab().datasets()
    for path in (released, *released.rglob("*")):
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = contents(released)
    as_a_user("""
from pathlib import Path
from tests.release.recorded import RELEASED, assert_as_released
from tests.support import open_page
for line in RELEASED["read"]:
    if line.startswith(("show", "results", "export", "compare", "annotators", "review")):
        assert_as_released(line)
        for output in Path().glob("out.*"):  # which this workspace cannot note as its own
            output.unlink()
assert [row["name"] for row in command("list --json")["json"]] == ["zipped", "pilot", "twice"]
assert len(command("jobs --json")["json"]) == 17
command("report zipped")
for line in ("add new scenes.zip", "remove twice", "train twice --seeds 9", "show demo"):
    assert "read-only" in refusal(line), line
for page in ("overview", "datasets", "images", "results"):
    assert not open_page(page).error, page
""")
    assert contents(released) == before
    for path in (released, *released.rglob("*")):
        path.chmod(0o755)
