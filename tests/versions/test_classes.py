"""Labels and answers follow classes through renames, merges and updates."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spml_core import Lab
from spml_core.datasets.demo import draw_scene
from spml_core.labels import Labels
from spml_core.workspace.answers import Answer, Sheet, add_sheets, new_sheet, newest_answers
from spml_core.workspace.workspace import Workspace
from tests.bias.scenes import scenes
from tests.release.surface import command, refusal


def known(store):
    """What labels and answers say together: by class, True, False or None for each image."""
    dataset = store.dataset
    labels = newest_answers(store).over(dataset.labels, np.arange(len(dataset)))
    values = np.where(labels.present, True, np.where(labels.absent, False, None))
    return dict(zip(dataset.classes, values.T.tolist(), strict=True))


def state(team, file):
    row = team.store.dataset.find(file)
    return {name: values[row] for name, values in known(team.store).items()}


def either(*values):
    return True if True in values else None if None in values else False


STATE = st.sampled_from([True, False, None])
CELLS = st.lists(st.lists(STATE, min_size=5, max_size=5), min_size=4, max_size=4)


@given(CELLS, st.lists(st.tuples(CELLS, st.permutations(range(5))), min_size=1, max_size=3))
def test_merges_agree_with_three_valued_logic(given_labels, steps):
    """Each step answers some cells and then merges two classes."""
    cells = np.array(given_labels, object)
    labels = Labels(cells == True, cells == False)  # noqa: E712
    with tempfile.TemporaryDirectory() as home:
        lab, workspace = Lab(home), Workspace(home)
        store = workspace.add("d", replace(scenes(4), labels=labels, boxes=None))
        expected = dict(zip(store.dataset.classes, cells.T.tolist(), strict=True))
        for step, (answers, order) in enumerate(steps):
            names = store.dataset.classes
            said = [
                Answer(row, column, value)
                for row, values in enumerate(answers)
                for column, value in enumerate(values[: len(names)])
                if value is not None
            ]
            add_sheets(store, [new_sheet(store, said)])
            for row, column, value, _ in said:
                expected[names[column]][row] = value
            parts = [names[at] for at in order if at < len(names)][:2]
            lab.edit_classes("d", merge={f"merged {step}": parts})
            expected[f"merged {step}"] = list(map(either, *map(expected.pop, parts)))
            store = workspace.stores()["d"]
            assert known(store) == expected


def test_a_fully_labelled_photograph_is_one_entry_and_knows_nothing_of_later_classes(team):
    team.lab.answer("team", [("0.png", name, name != "cat") for name in ("car", "cat", "truck")])
    (sheet,) = team.store.all(Sheet)
    assert (len(sheet.answers), len(sheet.full)) == (0, 1)
    shown = command("edit-classes team --add fox --rename cat=feline --drop truck --json")["json"]
    assert shown["classes"] == ["car", "feline", "fox"] and shown["images"] == 60
    assert state(team, "0.png") == {"car": True, "feline": False, "fox": None}
    command("update team --undo")
    assert state(team, "0.png") == {"car": True, "cat": False, "truck": True}


def test_edits_survive_an_update(team):
    command("edit-classes team --merge truck=car --rename cat=feline --add fox")
    assert not team.lab.update("team").changes.lines() and team.store.version == 2
    for path in ("truck/t.png", "cat/c.png", "fox/f.png", "feline/g.png"):
        team.draw(f"photos/{path}")
    changes = team.lab.update("team").changes
    assert (len(changes.added), changes.classes_added) == (4, [])
    assert team.store.dataset.classes == ("car", "feline", "fox")
    for file, name in {"t": "car", "c": "feline", "f": "fox", "g": "feline"}.items():
        assert [each for each, value in state(team, f"{file}.png").items() if value] == [name]
    command("edit-classes team --drop feline")
    team.draw("photos/cat/d.png")
    team.lab.update("team")
    assert team.store.dataset.classes == ("car", "fox")


@pytest.mark.parametrize("keeps_folder", [False, True])
def test_moving_one_folder_into_another_is_a_merge(team, keeps_folder):
    said = {"1.png": {"car": False}, "4.png": {"car": False, "truck": False}}
    said |= {"7.png": {"car": False, "truck": True}, "2.png": {"car": False}}
    team.lab.answer("team", [(f, c, v) for f in said for c, v in said[f].items()])
    shutil.copytree("photos/truck", "photos/car", dirs_exist_ok=True)
    shutil.rmtree("photos/truck")
    if keeps_folder:
        Path("photos/truck").mkdir()
    assert team.lab.update("team").changes.classes_merged == ["truck into car"]
    assert [state(team, file)["car"] for file in said] == [None, False, True, True]
    assert team.store.dataset.classes == ("car", "cat", "truck")[: 2 + keeps_folder]
    assert not team.lab.update("team").changes.lines()


def test_renaming_a_folder_keeps_its_answers(team):
    team.lab.answer("team", [("0.png", "cat", True), ("3.png", "cat", False)])
    Path("photos/cat").rename("photos/a feline")
    changes = team.lab.update("team").changes
    assert (changes.classes_renamed, changes.classes_added) == (["cat to a feline"], [])
    assert team.answers() == {("0.png", "a feline"): True, ("3.png", "a feline"): False}
    assert not changes.relabelled


def test_two_classes_can_swap_names(team):
    before = known(team.store)
    command("edit-classes team --rename car=truck --rename truck=car")
    team.draw("photos/cat/new.png")
    assert known(team.store) == before | {"car": before["truck"], "truck": before["car"]}
    team.lab.update("team")
    assert state(team, "0.png")["truck"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--rename cat=car", "'car'"),
        ("--add cat", "'cat'"),
        ("--drop cow", "'cow'"),
        ("--rename cat", "OLD=NEW"),
        ("--merge cat=pet", "'pet'"),
        ("--merge cat,car=thing --drop cat", "'cat'"),
        ("--drop car,cat,truck", "one class"),
        ("", "--add"),
    ],
)
def test_a_mistaken_edit_is_refused_and_changes_nothing(team, flags, named):
    assert named in refusal(f"edit-classes team {flags}") and team.store.version == 1


def test_boxes_imported_features_and_the_demos_pictures_follow_an_edit(workspace):
    from tests import toy

    old = toy.add_toy(workspace, images=60).dataset
    Lab().edit_classes("toy", merge={"pet": ["sheep", "dog"]}, drop="person")
    store = workspace.stores()["toy"]
    before, after = (np.array(each.classes)[each.boxes.label] for each in (old, store.dataset))
    pets = np.isin(before, ["sheep", "dog"])
    assert after.tolist() == np.where(pets, "pet", before)[before != "person"].tolist()
    assert all(draw_scene(old, row) == draw_scene(store.dataset, row) for row in range(3))
    assert len(toy.train(workspace, store, biases=["size"])) == 1
