import pytest

from spml_core.workspace.workspace import Workspace
from tests.release.conftest import released  # noqa: F401


@pytest.fixture
def filled(released):  # noqa: F811
    """The first release's workspace, which holds every kind of record."""
    return Workspace(released)
