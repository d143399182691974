import shutil

import pytest

from spml_core import Lab
from spml_core.workspace.workspace import Workspace
from tests import toy


@pytest.fixture(scope="session")
def studied(tmp_path_factory):
    """Two losses and three models under two biases."""
    workspace = Workspace(tmp_path_factory.mktemp("studied"))
    store = toy.add_regions(toy.add_toy(workspace, images=600))
    both = {"biases": ["uniform", "size"], "seeds": [0, 1, 2]}
    toy.train(workspace, store, losses=["an", "em"], **both)
    toy.train(workspace, store, models=["regions", "regions-names"], **both)
    return workspace


@pytest.fixture
def lab(studied, home):
    """On a copy of it, which a test may change."""
    shutil.copytree(studied.home, home, dirs_exist_ok=True)
    return Lab()
