import pytest

from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.plugins import Plugin
from tests.support import wait_until

GATED = """
import os, time
from pathlib import Path

def free(b):
    return b.cost(named=-b.log_p, unknown=-b.log_not_p)

def gated(b):
    folder = Path({folder!r})
    while not (folder / "open").exists():
        (folder / f"waiting-{{os.getpid()}}").touch()
        time.sleep(0.05)
    return free(b)

LOSSES = {{"free": free, "gated": gated}}
"""


class Gate:
    """A loss that holds its worker in mid-job until the test lets it go on."""

    def __init__(self, folder):
        self.folder = folder
        self.options = BiasOptions(plugin=Plugin("gate.py", GATED.format(folder=str(folder))))

    def reached(self):
        """The id of a process that waits at the gate."""
        marker = wait_until(lambda: next(self.folder.glob("waiting-*"), None))
        return int(marker.name.removeprefix("waiting-"))

    def open(self):
        (self.folder / "open").touch()


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()
