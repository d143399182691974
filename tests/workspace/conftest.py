import ctypes
import os
import subprocess
import sys

import pytest

from spml_core.workspace.workspace import Workspace
from tests.release.conftest import released  # noqa: F401


@pytest.fixture
def filled(released):  # noqa: F811
    """The first release's workspace, which holds every kind of record."""
    return Workspace(released)


@pytest.fixture
def as_a_user():
    """Runs Python in a process for which file permissions count, which for root they do not."""

    def give_up_overriding():
        for capability in (1, 2):  # CAP_DAC_OVERRIDE and CAP_DAC_READ_SEARCH
            assert ctypes.CDLL(None).prctl(24, capability, 0, 0, 0) == 0  # PR_CAPBSET_DROP

    def run(code):
        start = "from tests.release.surface import command, refusal\nfrom spml_core import Lab\n"
        done = subprocess.run(
            [sys.executable, "-c", start + code],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            preexec_fn=give_up_overriding if os.geteuid() == 0 else None,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    return run
