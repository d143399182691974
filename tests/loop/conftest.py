import shutil

import pytest

from spml_core import Lab
from tests.loop import team


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """`sorted` has the class folders, and `new` has photographs that were never added."""
    folder = tmp_path_factory.mktemp("photos")
    team.save(team.SORTED, folder / "sorted")
    team.save(team.NEW, folder / "new", by_class=False)
    return folder


@pytest.fixture(scope="session")
def trained_home(tmp_path_factory, photos):
    lab = Lab(home := tmp_path_factory.mktemp("loop"))
    lab.add("team", photos / "sorted")
    lab.extract_features("team", "builtin", regions=True)
    lab.retrain("team")
    return home


@pytest.fixture
def lab(trained_home, home, tmp_path, monkeypatch):
    """With `team` added and trained on once, before any answer."""
    shutil.copytree(trained_home, home)
    monkeypatch.chdir(tmp_path)
    return Lab()


@pytest.fixture
def store(lab, workspace):
    return workspace.stores()["team"]
