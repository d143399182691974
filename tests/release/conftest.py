from zipfile import ZipFile

import pytest

from tests.release.recorded import FIXTURE


@pytest.fixture
def released(tmp_path, home, monkeypatch):
    """The first release's workspace, moved to `home`, with its user's files as working folder."""
    with ZipFile(FIXTURE) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path / "files")
    return home
