import pytest

from spml_core.pipeline.downloads import set_mirror
from tests.mirror import serve


@pytest.fixture
def mirror(workspace, monkeypatch, tmp_path):
    """The workspace downloads from a server on loopback, and so never from the official host."""
    with serve() as server:
        server.install(monkeypatch, tmp_path)
        monkeypatch.syspath_prepend(tmp_path / "mirror-site")  # workers inherit this path
        set_mirror(workspace, server.address)
        yield server
