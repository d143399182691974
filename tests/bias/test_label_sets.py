import io
import re
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pycocotools.coco import COCO

from spml_core.datasets.splits import make_splits
from spml_core.errors import UserError
from spml_core.labels import Labels
from spml_core.pipeline.labels import biases, label_sets, survival
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.plugins import Plugin
from spml_core.studies.images import Selection, select
from spml_core.workspace.label_sets import LabelSet, named_classes
from tests.bias.scenes import as_pilot, scenes
from tests.release.surface import command, refusal
from tests.support import code_blocks

DEFAULT = BiasOptions()


def test_a_label_set_is_drawn_once_and_keyed_by_what_changes_it(workspace, store):
    def made(bias, seed=0, options=DEFAULT):
        return label_sets.label_set(store, bias, seed, options)

    assert made("size") == made("size", options=BiasOptions("captions", 2, 2))
    assert made("size", 1).variant == made("size").variant
    assert len(store.all(LabelSet)) == 2
    assert made("custom", options=BiasOptions(None, 1, 1)) == made("custom")
    assert made("custom", options=BiasOptions(None, 1, 0.5)).variant != made("custom").variant
    before = made("semantic")
    store = workspace.add("scenes", replace(store.dataset, frequencies=np.ones(5)))
    assert made("semantic").variant != before.variant


def test_nothing_is_stored_if_one_bias_is_unavailable(store):
    with pytest.raises(UserError, match="masks"):
        label_sets.draw_all(store, ["uniform", "size-mask"], [0], DEFAULT)
    with pytest.raises(UserError, match="seed"):
        label_sets.draw_all(store, ["uniform"], [0, -1], DEFAULT)
    assert not store.all(LabelSet)


def test_drawn_labels_average_to_the_expected_ones(store):
    before = survival.starvation(store, ["size"], range(40), DEFAULT).classes
    assert before["drawn_labels"].isna().all()
    assert (
        before["positives"].tolist()
        == store.dataset.labels.present[store.dataset.splits.train].sum(0).tolist()
    )
    assert before["expected_labels"].sum() == pytest.approx(len(store.dataset.splits.train))
    made = label_sets.draw_all(store, ["size"], range(40), DEFAULT)
    after = survival.starvation(store, ["size"], range(40), DEFAULT).classes
    assert after["drawn_share"].tolist() == pytest.approx(
        before["expected_share"].tolist(), abs=0.03
    )
    shares = np.mean([survival.kept_labels(store, each) for each in made], axis=0)
    shares /= store.dataset.labels.present[store.dataset.splits.train].sum(axis=0)
    assert after["drawn_share"].tolist() == pytest.approx(shares)


def test_coco_export_holds_only_the_named_boxes(store, tmp_path):
    dataset, made = store.dataset, label_sets.label_set(store, "location", 3, DEFAULT)
    (tmp_path / "out.json").write_bytes(label_sets.as_coco(store, made))
    coco, named, boxes = COCO(tmp_path / "out.json"), named_classes(store, made), dataset.boxes
    assert len(coco.imgs) == len(dataset.splits.train)
    for row in dataset.splits.train:
        found = coco.imgToAnns[int(dataset.image_ids[row])]
        assert {coco.cats[each["category_id"]]["name"] for each in found} == {
            dataset.classes[named[row]]
        }
        expected = boxes.xywh[(boxes.image == row) & (boxes.label == named[row])]
        assert [each["bbox"] for each in found] == expected.tolist()


def test_cole_export_has_each_files_labelled_images_by_id_as_text(workspace):
    ids = scenes().image_ids
    splits = make_splits(ids, np.arange(1, 200), test=np.arange(200, 300))
    store = workspace.add("two", scenes(part=np.arange(300) // 200, splits=splits))
    made = label_sets.label_set(store, "location", 0, DEFAULT)
    archive = zipfile.ZipFile(io.BytesIO(label_sets.as_cole_zip(store, made)))
    assert len(archive.namelist()) == 7
    for phase, rows in (("train", range(1, 200)), ("val", range(200, 300))):
        matrix = np.load(io.BytesIO(archive.read(f"formatted_{phase}_loc_labels_obs.npy")))
        named = named_classes(store, made)[sorted(rows, key=ids.__getitem__)]
        assert matrix.tolist() == np.eye(5)[named].tolist()


def test_the_command_exports_and_imports_the_same_labels(store, tmp_path):
    command(f"labels scenes --bias size --seed 2 --out {tmp_path}/size.csv")
    table = pd.read_csv(tmp_path / "size.csv")
    assert list(table) == ["image_id", "file_name", "class"] and "'=mug" in set(table["class"])
    report = command(f"labels scenes --from-csv {tmp_path}/size.csv --as team --json")["json"]
    assert report["label_sets"][0]["imported"]
    own, train = label_sets.label_set(store, "team", 7, DEFAULT), store.dataset.splits.train
    assert own == label_sets.label_set(store, "team", 0, DEFAULT)
    size = label_sets.label_set(store, "size", 2, DEFAULT)
    assert (named_classes(store, own)[train] == named_classes(store, size)[train]).all()
    assert re.search("'sise'.*'size'", refusal("labels scenes --bias sise"))


def test_a_pilot_trains_on_imported_labels_and_shows_biases_on_its_own_images(workspace, tmp_path):
    store = workspace.add("pilot", as_pilot(scenes()))
    dataset, path = store.dataset, tmp_path / "own.csv"
    path.write_text(
        "image_id,class\n" + "".join(f"{row + 5},dog\n" for row in dataset.splits.train[1:])
    )
    with pytest.raises(UserError, match="built-in"):
        label_sets.import_label_set(store, "full", path)
    _, report = label_sets.import_label_set(store, "own", path)
    assert [re.findall(r"\d+", line) for line in report] == [["1", str(len(dataset.splits.train))]]
    assert [name for name, why in biases.availability(store, DEFAULT).items() if not why] == ["own"]
    expected = survival.survival(store, "size", DEFAULT)["expected_labels"].sum()
    assert expected == pytest.approx(len(dataset.splits.val) + len(dataset.splits.test))
    own = survival.starvation(store, ["own"], [0], DEFAULT).classes.set_index("class")
    assert own.loc["dog", "drawn_labels"] == own["drawn_labels"].sum()
    assert own.loc["dog", "drawn_labels"] == len(dataset.splits.train) - 1
    pilot = dataset.labels.present[dataset.labels.fully_labelled]
    rates = pilot[pilot.any(axis=1)].mean(axis=0)  # blank images are not counted
    assert own["positives"].tolist() == pytest.approx(
        np.maximum(rates * len(dataset.splits.train), own["drawn_labels"]).tolist(), abs=0.5
    )


def test_the_documented_plugin_works_and_an_edit_makes_a_new_label_set(store):
    (source,) = code_blocks("biases", "python")
    options = BiasOptions(plugin=Plugin("mine.py", source))
    assert biases.offers(store, options)[-1].description.startswith("Classes with many boxes")
    for row in range(1, 6):
        found = select(store, Selection(), options).picture(row)
        counts = pd.Series([box["class"] for box in found.boxes]).value_counts()
        weights = counts * np.where(counts.index == "person", 3, 1)
        assert found.probabilities["crowded"] == pytest.approx(dict(weights / weights.sum()))
    edited = BiasOptions(plugin=Plugin("mine.py", source.replace("2 *", "9 *")))
    assert (
        len({label_sets.label_set(store, "crowded", 0, each).key for each in (options, edited)})
        == 2
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("pairs.colour", "line 2: AttributeError"),
        ("1", "shape ()"),
        ("-pairs.area", "negative"),
        ("pairs.mask_area", "NaN"),
        ("pairs.name", "ValueError"),
    ],
)
def test_a_faulty_plugin_is_blamed(store, body, cause):
    options = BiasOptions(
        plugin=Plugin("p.py", f"def f(pairs):\n return {body}\nBIASES = {{'x': f}}")
    )
    assert cause in str(biases.availability(store, options)["x"])
    with pytest.raises(UserError, match=re.escape(cause)):
        label_sets.label_set(store, "x", 0, options)


def test_the_gallery_filters_and_sorts_by_disagreement(store):
    dataset = store.dataset
    rows = select(store, Selection("dog", "train", 3), DEFAULT).rows
    wanted = [
        r
        for r in dataset.splits.train
        if dataset.labels.present[r, 1] and dataset.labels.present[r].sum() == 3
    ]
    assert sorted(rows) == sorted(wanted)

    def spread(row):
        found = select(store, Selection(), DEFAULT).picture(row).probabilities
        four = pd.DataFrame(found)[["uniform", "size", "location", "semantic"]].to_numpy()
        return np.abs(four[:, :, None] - four[:, None, :]).sum()

    assert rows.tolist() == sorted(wanted, key=spread, reverse=True)
    with pytest.raises(UserError, match="'valid'"):
        select(store, Selection(split="valid"), DEFAULT)


def test_a_class_that_is_absent_or_rare_is_not_called_starved(workspace):
    dataset = scenes(frequencies=np.array([1, 1, 1e-9, 1e-9, 1e-9]))
    present = dataset.labels.present.copy()
    present[:, 0], present[:, 4], present[20:, 3] = True, False, False
    present[:, 1] = np.arange(len(present)) < 30  # too rare for ten labels, under any bias
    store = workspace.add("rare", replace(dataset, labels=Labels.of(present)))
    found = survival.starvation(store, ["uniform", "semantic"], [0], DEFAULT)
    dogs = found.classes.query("`class` == 'dog'")
    assert found.undrawn == 2 and dogs["positives"].min() >= 10 > dogs["expected_labels"].min()
    assert found.starved()[["bias", "class"]].to_numpy().tolist() == [["semantic", "hot dog"]]
