import shutil

import pytest

from spml_core.workspace.workspace import Workspace
from tests.budget.study import add, carry_out, plan_of


@pytest.fixture(scope="session")
def measured_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("budget")
    workspace = Workspace(home)
    carry_out(workspace, plan_of(add(workspace, "scenes")))
    return home


@pytest.fixture
def workspace(measured_home, home, tmp_path, monkeypatch):
    """With the curve of `scenes` measured."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(measured_home, home)
    return Workspace(home)


@pytest.fixture
def store(workspace):
    return workspace.stores()["scenes"]
