"""A public dashboard is tested by its setting alone: nothing here listens beyond loopback."""

import pytest
from streamlit import config

from spml_core.errors import UserError
from spml_core.serving import Access, is_loopback
from spml_core.text import escape_markdown
from tests.adding.samples import coco_files, write
from tests.datasets.exports import names_folder
from tests.support import open_page


@pytest.fixture
def public():
    before = config.get_option("server.address")
    config.set_option("server.address", "0.0.0.0")
    yield
    config.set_option("server.address", before)


@pytest.fixture
def data(tmp_path, monkeypatch):
    """A data folder with annotations, and their photographs outside it."""
    write(tmp_path / "data-private", coco_files())
    folder = write(tmp_path / "data", {"instances.json": coco_files()["instances.json"]})
    (folder / "images").symlink_to(tmp_path / "data-private" / "images")
    monkeypatch.setenv("SPML_DATA", str(folder))
    return folder


def test_only_loopback_is_private():
    assert all(map(is_loopback, ["localhost", "127.0.0.1", "127.0.0.2", "::1"]))
    assert not any(map(is_loopback, [None, "", "0.0.0.0", "::", "192.0.2.7", "127.example.org"]))


def test_paths_stay_below_the_data_folder(data, monkeypatch):
    access = Access.on("0.0.0.0")
    assert access.readable("instances.json") == data / "instances.json"
    assert access.readable(str(data)) == data
    for outside in ("..", "../data-private", f"{data}-private", "images", "~", "../absent", "a\0"):
        with pytest.raises(UserError) as refusal:
            access.readable(outside)
        assert names_folder(str(refusal.value), data)


def test_a_model_folder_is_a_path_too(data, monkeypatch):
    monkeypatch.chdir(data.parent)
    (data / "models" / "mine").mkdir(parents=True)
    access = Access.on("0.0.0.0")
    assert access.backbone("facebook/dinov2-base") == "facebook/dinov2-base"
    assert access.backbone("models/mine") == str(data / "models" / "mine")
    for outside in ("data-private/images", "data-private", f"{data}-private"):
        with pytest.raises(UserError):
            access.backbone(outside)


def test_without_a_data_folder_only_uploads_work(public, tmp_path):
    with pytest.raises(UserError, match="--data-folder"):
        Access.on("0.0.0.0").readable(str(tmp_path))
    app = open_page("datasets", section="Add your own", by="path")
    assert [field.label for field in app.text_input] == ["Name"]
    assert app.get("file_uploader")
    assert open_page("datasets", section="Get COCO").text_input[0].disabled


def test_a_dataset_cannot_lead_out_of_the_data_folder(public, data, workspace):
    app = open_page("datasets", section="Add your own")
    app.text_input[0].set_value(f"{data}-private")
    app.button[0].click().run()
    assert escape_markdown(f"{data}.") in app.error[0].value
    app.text_input[0].set_value("instances.json")
    app.button[0].click().run()
    assert not any(workspace.stores()["instances"].dataset.photos)
