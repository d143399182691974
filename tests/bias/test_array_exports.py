"""Arrays of labels say what their rows and columns are, and load as the paper's code loads them."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from spml_core import Lab
from tests import toy
from tests.adding.samples import cole_files, npy, write
from tests.release.surface import command, run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_npy_has_its_rows_and_classes_beside_it(workspace):
    toy.add_toy(workspace, images=60)
    command("labels toy --bias size --out size.npy")
    drawn = command("labels toy --bias size --split all --out out.csv")["out.csv"]
    rows, classes = pd.read_csv("size.rows.csv"), pd.read_csv("size.classes.csv")["class"]
    named = classes[np.load("size.npy").argmax(axis=1)]
    assert dict(zip(rows.image_id, named, strict=True)) == {
        r["image_id"]: r["class"] for r in drawn
    }
    assert list(rows["class"]) == list(named)
    assert rows.split.value_counts().to_dict() == Lab().summary("toy").splits


@pytest.mark.parametrize("source", ["cole", "cole.zip"])
@pytest.mark.parametrize(
    "name", ["formatted_{}_labels_obs.npy", "formatted_{}_uniform_labels_obs.npy"]
)
def test_the_export_fits_the_folder_that_the_dataset_came_from(source, name):
    shutil.make_archive("cole", "zip", write(Path("cole"), cole_files()))
    Lab().add("mine", source)
    command("labels mine --out cole")
    for phase in ("train", "val"):
        labels = np.load(f"cole/formatted_{phase}_labels.npy")
        observed = np.load(f"cole/{name.format(phase)}")
        assert observed.shape == labels.shape and (observed <= labels).all()
        assert observed.sum(axis=1).tolist() == labels.any(axis=1).tolist()
    Lab().add("again", "cole")  # the tables beside the arrays are not taken for annotations
    assert Lab().summary("again").splits == Lab().summary("mine").splits


def test_a_folders_own_observed_labels_stay():
    theirs = {"formatted_train_labels_obs.npy": npy(np.ones(3))}
    Lab().add("mine", write(Path("cole"), cole_files() | theirs))
    status, _, said = run("labels mine --out cole")
    assert status == 0 and "formatted_train_labels_obs.npy" in said.splitlines()[0]
    assert np.load("cole/formatted_train_labels_obs.npy").tolist() == [1, 1, 1]
    assert np.load("cole/formatted_train_uniform_labels_obs.npy").shape == (20, 3)
