import shutil

import pytest

from spml_core.studies.budget import curve
from spml_core.workspace.workspace import Workspace
from tests.budget.study import CURVE, PRICES, add, carry_out


@pytest.fixture(scope="session")
def measured_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("budget")
    workspace = Workspace(home)
    carry_out(workspace, curve.plan_budget(add(workspace, "scenes"), CURVE, PRICES))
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
