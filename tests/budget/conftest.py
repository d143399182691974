import shutil

import pytest

from spml_core.studies.budget import pricing
from spml_core.workspace.workspace import Workspace
from tests.budget.study import CURVE, PRICES, add, carry_out


@pytest.fixture(scope="session")
def measured_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("budget")
    workspace = Workspace(home)
    carry_out(workspace, pricing.plan_budget(add(workspace, "scenes"), CURVE, PRICES))
    return home


@pytest.fixture
def workspace(measured_home, home):
    """With the curve of `scenes` measured."""
    shutil.copytree(measured_home, home)
    return Workspace(home)


@pytest.fixture
def store(workspace):
    return workspace.stores()["scenes"]
