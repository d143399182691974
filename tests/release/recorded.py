"""What the first release answered, and the comparison with what is answered now."""

import json
from zipfile import ZipFile

import pytest

from tests.support import FIXTURES

FIXTURE = FIXTURES / "workspace-v1-full.zip"
with ZipFile(FIXTURE) as archive:
    RELEASED = json.loads(archive.read("expected.json"))

# Sentences for people, and places on disk. The keys stay, and their text may change.
WORDING = {"description", "unavailable", "help", "reason", "notes", "warnings", "title", "message"}
WORDING |= {"error", "source", "folder"}


def assert_holds(found, released, where="result"):
    """A later version may add keys, but must lose and change nothing."""
    if isinstance(released, dict):
        for key, value in released.items():
            assert key in found, f"{where}: {key} is lost"
            if key in WORDING:
                assert type(found[key]) is type(value), f"{where}/{key}"
            else:
                assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(released, list):
        assert len(found) == len(released), where
        for index, pair in enumerate(zip(found, released, strict=True)):
            assert_holds(*pair, f"{where}/{index}")
    elif isinstance(released, float):
        assert found == pytest.approx(released, rel=1e-4, abs=1e-4), where
    else:
        assert found == released, where
