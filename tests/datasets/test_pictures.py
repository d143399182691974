"""A dataset's pictures from adding to updating: one scale, chosen bands, and lasting groups."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from spml_core.api.lab import Lab
from spml_core.datasets.rendering import Rendering
from spml_core.errors import UserError
from spml_core.pipeline.datasets.adding import relocate
from spml_core.pipeline.extraction import photograph
from spml_core.readers import photo_files
from spml_core.readers import photos as decoding
from spml_core.readers.photos import open_photo
from spml_core.readers.reading import read_dataset
from spml_core.ui.datasets.pictures import duplicate_table
from spml_core.workspace.workspace import Workspace
from tests.datasets.exports import jpeg, photos, tally, write
from tests.datasets.test_duplicates import CASES, labelled, resaved, table
from tests.support import open_page


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "home")


def stored(tmp_path):
    return Workspace(tmp_path / "home").stores()["d"].dataset


def tile(number, bands=5):
    """Values up to 3,000, and dimmer in every third tile."""
    coarse = np.random.default_rng(number).integers(0, 3001, (6, 6, bands))
    return (coarse.repeat(4, 0).repeat(4, 1) // (1 if number % 3 else 5)).astype(np.uint16)


def save_tiles(folder, numbers, values=tile):
    for number in numbers:
        (place := folder / ["field", "forest"][number % 2]).mkdir(parents=True, exist_ok=True)
        options = {"photometric": "minisblack", "planarconfig": "contig"}
        tifffile.imwrite(place / f"{number}.tif", values(number), **options)
    return folder


def pixels(dataset, name):
    return np.asarray(open_photo(dataset, dataset.find(name)).image, int)


def test_heic_photographs_count_like_any_others():
    dataset = read_dataset(CASES / "heic/mixed")
    assert (len(dataset.splits.rows), dataset.classes) == (28, ("bird", "cat", "dog", "fish"))
    dataset = read_dataset(CASES / "heic/labels.csv", images=CASES / "heic/only")
    assert sum(map(bool, dataset.photos)) == 12
    assert len(read_dataset(CASES / "one-unreadable-stops-training/photos").splits.rows) == 25


def test_thirteen_bands_are_read_and_reported():
    dataset = read_dataset(CASES / "multiband-called-damaged/photos")
    assert not dataset.unreadable.any()
    assert tally(dataset, "13 bands") == len(dataset) == 12


def test_one_scale_serves_all_pictures_and_outlasts_updates(lab, tmp_path):
    folder = save_tiles(tmp_path / "tiles", range(12))
    lab.add("d", folder, bands=[4, 3, 2])
    dataset = stored(tmp_path)
    assert dataset.rendering == Rendering((4, 3, 2), (0, 4095))
    for number in (0, 1):  # a dim one and a bright one
        expected = tile(number)[..., [3, 2, 1]] / 4095 * 255
        assert np.abs(pixels(dataset, f"{number}.tif") - expected).max() <= 0.51

    save_tiles(folder, range(12, 30), lambda number: tile(number) * 5)
    assert not lab.update("d").changes.rescaled
    assert stored(tmp_path).rendering == dataset.rendering
    assert len(lab.update("d", scale="auto").changes.rescaled) == 30
    assert stored(tmp_path).rendering == Rendering((4, 3, 2), (0, 16383))


def test_other_bands_make_a_version_that_can_be_undone(lab, tmp_path):
    lab.add("d", save_tiles(tmp_path / "tiles", range(12)))
    with pytest.raises(UserError, match="5 bands, although band 9"):
        lab.update("d", bands="9,1,2")
    assert lab.update("d", bands=5, scale=3000).version == 2
    assert np.abs(pixels(stored(tmp_path), "1.tif") - tile(1)[..., 4:] * 0.085).max() <= 0.51
    assert lab.update("d").version == 2
    lab.undo_update("d")
    assert stored(tmp_path).rendering == Rendering((), (0, 4095))


def test_settings_enter_the_cache_key_of_the_pictures_that_they_change(tmp_path):
    write(tmp_path, {"plain.jpg": jpeg()})
    Image.fromarray(tile(1)[..., 0]).save(tmp_path / "deep.png")
    tifffile.imwrite(tmp_path / "rgb.tif", np.zeros((4, 4, 3), np.uint8))
    settings = [Rendering(), Rendering.of(None, 900), Rendering.of(None, 99), Rendering.of(2, 99)]
    for name, distinct in {"plain.jpg": 1, "rgb.tif": 2, "deep.png": 4}.items():
        assert len({photograph(str(tmp_path / name), 1, each).key for each in settings}) == distinct


def test_an_update_decodes_only_new_content(lab, tmp_path, monkeypatch):
    files = photos("cat/{}.jpg", range(8)) | photos("dog/{}.jpg", range(8, 16))
    lab.add("d", folder := write(tmp_path / "pets", files | {"dog/same.jpg": files["cat/0.jpg"]}))
    (folder / "cat/1.jpg").rename(folder / "cat/moved.jpg")
    write(folder, photos("cat/{}.jpg", [99]))
    decoded, look_at = [], decoding.look_at
    monkeypatch.setattr(
        decoding, "look_at", lambda path, how: decoded.append(path) or look_at(path, how)
    )
    lab.update("d")
    assert decoded == [str(folder / "cat/99.jpg")]
    monkeypatch.setattr(photo_files, "file_content", None)
    monkeypatch.setattr(photo_files, "find_lookalikes", None)
    assert not lab.update("d").changes.lines()


def test_new_photographs_join_the_split_of_their_near_duplicates(lab, tmp_path):
    files = photos("cat/{}.jpg", range(15)) | photos("dog/{}.jpg", range(15, 30))
    lab.add("d", folder := write(tmp_path / "pets", files))
    before = dict(zip(stored(tmp_path).image_ids, stored(tmp_path).split_names, strict=True))
    write(folder, {name.replace(".", "-small."): resaved(data) for name, data in files.items()})
    write(
        folder, {f"cat/{n}-{q}.jpg": resaved(jpeg(n), q) for n in range(40, 50) for q in (50, 70)}
    )
    assert len(lab.update("d").changes.added) == 50
    dataset = stored(tmp_path)
    for image_id, split in zip(dataset.image_ids, dataset.split_names, strict=True):
        assert before.setdefault(image_id.partition("-")[0], split) == split != "none"
    assert not lab.update("d").changes.lines()


def test_a_new_photograph_between_two_splits_joins_neither(lab, tmp_path):
    rows, header = labelled(range(30)), "file_name,labels,site"
    sites = [(*row, f"s{n}") for n, row in enumerate(rows)]
    folder = write(tmp_path / "pets", photos("{}.jpg", range(31)) | {"a.csv": table(sites, header)})
    lab.add("d", folder / "a.csv", group_column="site")
    before = stored(tmp_path)
    trained, tested = before.splits.train[0], before.splits.test[0]
    write(folder, {"30.jpg": resaved(jpeg(f"{tested}.jpg"))})
    write(folder, {"a.csv": table([*sites, ("30.jpg", "cat", f"s{trained}")], header)})
    for _ in range(2):
        lab.update("d")
        assert stored(tmp_path).split_names.tolist() == [*before.split_names, "none"]


def test_a_new_test_photograph_takes_its_twin_out_of_training(lab, tmp_path):
    rows, header = (
        labelled(range(20), "train") + labelled(range(20, 26), "test"),
        "file,labels,split",
    )
    folder = write(tmp_path / "pets", photos("{}.jpg", range(26)) | {"a.csv": table(rows, header)})
    lab.add("d", folder / "a.csv")
    write(folder, {"26.jpg": resaved(jpeg("3.jpg"))})
    write(folder, {"a.csv": table([*rows, ("26.jpg", "cat", "test")], header)})
    assert lab.update("d").changes.resplit == ["3.jpg"]
    assert stored(tmp_path).split_names[[3, 26]].tolist() == ["none", "test"]


def test_photographs_that_are_found_later_are_checked_then(lab, tmp_path):
    lab.add("d", write(tmp_path / "labels", {"a.csv": table(labelled(range(30)))}))
    before = stored(tmp_path)
    files = photos("{}.jpg", range(30)) | {f"{before.splits.val[0]}.jpg": b""}
    files[f"{before.splits.train[0]}.jpg"] = resaved(files[f"{before.splits.test[0]}.jpg"])
    workspace = Workspace(tmp_path / "home")
    dataset = relocate(workspace, workspace.stores()["d"], write(tmp_path / "found", files)).dataset
    assert dataset.key == before.key
    assert (tally(dataset, "0 bytes"), tally(dataset, "another split")) == (1, 2)
    assert lab.update("d").changes.resplit == [f"{before.splits.val[0]}.jpg"]
    assert tally(stored(tmp_path), "another split") == 2


def test_the_page_lists_duplicates_and_sets_the_bands(workspace, tmp_path):
    folder = save_tiles(tmp_path / "tiles", range(16))
    save_tiles(folder, range(16, 24), lambda number: tile(number - 16) + 1)
    shutil.copy(folder / "field/0.tif", folder / "forest/0 (1).tif")
    Lab().add("tiles", folder)
    listed = duplicate_table(workspace.stores()["tiles"].dataset)
    groups = [{Path(file).stem for file in files} for _, files in listed.groupby("group")["file"]]
    assert groups[0] == {"0", "16", "0 (1)"}
    assert sorted(map(sorted, groups[1:])) == sorted(
        sorted([f"{n}", f"{n + 16}"]) for n in range(1, 8)
    )
    app = open_page("datasets", dataset="tiles")
    next(each for each in app.text_input if each.label.startswith("Bands")).set_value("4,3,2")
    next(each for each in app.button if each.label.startswith("Show them")).click().run()
    assert not app.exception
    assert workspace.stores()["tiles"].dataset.rendering.bands == (4, 3, 2)
