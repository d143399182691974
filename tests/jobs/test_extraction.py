import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from spml_core import Lab
from spml_core.datasets.demo import draw_scene, make_demo
from spml_core.errors import UserError
from spml_core.features.backbones import BACKBONES
from spml_core.features.extract import extract_regions, load_extractor
from spml_core.jobs.queue import Queue
from spml_core.jobs.running import wait
from spml_core.pipeline import extraction as extract
from spml_core.pipeline.feature_sets import plan_extraction, stored_features
from spml_core.readers.photos import open_photo
from spml_core.workspace.features import FeatureSet, image_regions, with_regions
from spml_core.workspace.runs import training_labels
from tests import toy
from tests.release.surface import command
from tests.support import spml


@pytest.fixture
def store(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(extract, "PACK", 8)
    demo = make_demo(images=24)
    paths = tuple(str(tmp_path / f"{row}.png") for row in range(24))
    for row, path in enumerate(paths):
        draw_scene(demo, row).resize((64, 48)).save(path)
    return workspace.add("photos", replace(demo, photos=paths, synthetic=False))


@pytest.fixture
def queue(workspace):
    return Queue(workspace, start_workers=False)


def extracted(store, queue):
    plan = plan_extraction(store, "builtin", None)
    if job := plan.queue(queue):
        wait(queue, job)
    return SimpleNamespace(**store.arrays(store.require(FeatureSet, plan.key)))


@pytest.fixture
def read(monkeypatch):
    """The names of the files that went through the backbone, a list for each batch."""
    batches, run_batch = [], extract.extract_batch

    def noting(batch, *rest):
        batches.append([Path(photo.path).name for photo, _ in batch])
        return run_batch(batch, *rest)

    monkeypatch.setattr(extract, "extract_batch", noting)
    return batches


@pytest.mark.parametrize("model", ["linear", "regions"])
def test_an_unreadable_photograph_is_listed_and_the_others_train(store, queue, read, model):
    broken = Path(store.dataset.photos[store.dataset.splits.train[3]])
    content = broken.read_bytes()
    broken.write_bytes(b"not a picture")
    (run,) = toy.train(queue.workspace, store, features="builtin", models=[model])
    (warning,) = stored_features(store)["builtin-128"].warnings
    assert broken.name in warning
    assert np.flatnonzero(~training_labels(store, run.spec).known.any(axis=1)).tolist() == [3]

    broken.write_bytes(content)
    read.clear()
    (again,) = toy.train(queue.workspace, store, features="builtin", models=[model])
    assert read == [[broken.name]]
    assert training_labels(store, again.spec).known.any(axis=1).all()


def test_another_dataset_extracts_only_what_is_new_to_the_workspace(store, queue, read, tmp_path):
    first, paths = extracted(store, queue), list(store.dataset.photos)
    paths[5] = str(shutil.copy(paths[5], tmp_path / "copy.png"))
    Image.open(paths[6]).rotate(90).save(tmp_path / "new.png")
    paths[6] = str(tmp_path / "new.png")
    read.clear()
    other = queue.workspace.add("other", replace(store.dataset, photos=tuple(paths)))
    second, rows = extracted(other, queue), store.dataset.splits.rows
    assert read == [["new.png"]]
    before, after = (np.vstack([each.train, each.val, each.test]) for each in (first, second))
    assert rows[(before != after).any(axis=1)].tolist() == [6]


def test_emptying_the_trash_frees_what_only_the_removed_dataset_used(store, queue, tmp_path):
    extracted(store, queue)
    paths = tuple(str(tmp_path / f"small-{row}.png") for row in range(24))
    for old, new in zip(store.dataset.photos, paths, strict=True):
        Image.open(old).resize((40, 30)).save(new)
    kept = {*queue.workspace.home.glob("features/*/*")}
    extracted(queue.workspace.add("other", replace(store.dataset, photos=paths)), queue)
    assert len({*queue.workspace.home.glob("features/*/*")}) == 2 * len(kept) == 6
    Lab().remove("other")
    Lab().empty_trash()
    assert {*queue.workspace.home.glob("features/*/*")} == kept


def test_features_are_made_once_and_again_for_an_edited_photograph(store, queue):
    first = extracted(store, queue)
    assert plan_extraction(store, "builtin", None).extraction is None
    rows = store.dataset.splits.train
    Path(store.dataset.photos[rows[0]]).write_bytes(
        Path(store.dataset.photos[rows[1]]).read_bytes()
    )
    second = extracted(store, queue)
    np.testing.assert_allclose(second.train[0], first.train[1], atol=1e-5)
    np.testing.assert_allclose(second.train[1:], first.train[1:], atol=1e-5)


def test_missing_photographs_are_refused_before_any_job(store, queue):
    Path(store.dataset.photos[3]).unlink()
    error = spml("features", "photos", status=2).stderr
    assert re.search(rf"\b1\D+24\D+{store.dataset.file_names[3]}.*--images", error)
    assert not queue.jobs()


def test_an_import_needs_its_row_order(store, tmp_path):
    x = np.random.default_rng(0).normal(size=(24, 5)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    command = ["features", "photos", "--from-npy", tmp_path / "x.npy"]
    assert "--row-order" in spml(*command, status=2).stderr
    spml(*command, "--row-order", "file")
    stored = SimpleNamespace(**store.arrays(stored_features(store)["x"]))
    np.testing.assert_array_equal(stored.test, x[store.dataset.splits.test])


def test_training_makes_missing_regions_and_resumes_them(store, queue, monkeypatch):
    before, starts, run_batch = extracted(store, queue), [], extract.extract_batch
    order = [store.dataset.photos[row] for row in store.dataset.splits.rows]

    def dying_once(batch, *rest):
        starts.append(order.index(batch[0][0].path))
        if starts == [0, 8]:
            raise UserError("stopped")
        return run_batch(batch, *rest)

    monkeypatch.setattr(extract, "extract_batch", dying_once)
    plan = toy.plan(store, models=["regions"])
    assert "786 kB" in plan.describe()
    training = plan.queue(queue)
    with pytest.raises(UserError, match="stopped"):
        wait(queue, training)
    wait(queue, queue.retry(training.id))
    assert starts == [0, 8, 8, 16]
    assert len(plan.finished()) == 1

    rows, key = store.dataset.splits.train, plan.features.key
    photos = [lambda row=row: open_photo(store.dataset, row).image for row in rows]
    seen, stored = (
        extract_regions(load_extractor(BACKBONES["builtin"]), photos),
        with_regions(store, key),
    )
    np.testing.assert_array_equal(stored.train.regions[:], seen.regions)
    np.testing.assert_array_equal(stored.train.pooled[:], before.train)
    np.testing.assert_array_equal(image_regions(store, key, rows[3])[1][0], seen.regions[3])


def test_regions_are_refused_at_once_without_room(store, monkeypatch):
    monkeypatch.setattr(extract.shutil, "disk_usage", lambda path: SimpleNamespace(free=10))
    with pytest.raises(UserError, match="SPML_HOME"):
        Lab().extract_features("photos", "builtin", regions=True)


def test_from_photographs_to_trusted_names_with_a_tiny_siglip(store, tmp_path):
    from tests.features.checkpoints import save_backbone, siglip

    backbone = save_backbone(siglip(), tmp_path / "tiny", words=["dog", "puppy"]).name
    made = command(f"features photos --backbone {backbone} --regions --foreground --json")["json"]
    assert made["regions"] == 32
    settings = {
        "models": "regions-names",
        "losses": "an",
        "biases": "size",
        "seeds": 0,
        "epochs": 2,
    }
    assert toy.plan_like_lab("photos", **settings).features.extraction is None

    # A new description is read without the photographs.
    Path(store.dataset.photos[0]).unlink()
    Lab().train("photos", names={"dog": "puppy"}, **settings)
    read = {row["class"]: row["read_as"] for row in command("names photos --json")["json"]}
    assert (read["dog"], read["car"]) == ("puppy", "car")
    heat = np.array(command("heatmap photos --image 2 --class dog --json")["json"])
    assert heat.shape == (14, 14)
    assert 0 <= heat.min() < heat.max() <= 1


@pytest.mark.parametrize("kind", ["datasets/*/features-*", "datasets/*/regions-*", "features/*/*"])
def test_a_damaged_file_is_made_again(store, kind):
    key = Lab().extract_features("photos", "builtin", regions=True).key
    before = with_regions(store, key).val.of(slice(9))
    file = next(store.database.home.glob(f"{kind}.npz"))
    file.write_bytes(file.read_bytes()[:-99])
    Lab().train("photos", models="regions", losses="an", biases="size", seeds=0, epochs=1)
    after = with_regions(store, key).val.of(slice(9))
    np.testing.assert_array_equal(after.pooled, before.pooled)
    np.testing.assert_array_equal(after.regions, before.regions)
