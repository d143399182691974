import pytest

from spml_core import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """The synthetic experiments store nothing, so all tests can share one."""
    return Lab(tmp_path_factory.mktemp("simulations"))
