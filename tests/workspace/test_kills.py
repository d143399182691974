"""Commands killed at random moments lose no finished work, and finish when run again."""

import os
import subprocess
import sys

import pytest

from spml_core import Lab
from tests.support import ROOT


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_add_features_train_remove_and_restore_survive_being_killed(released):
    Lab().remove("zipped")  # so the trash has something to lose too
    seed, kills = os.environ.get("SPML_KILLS", "0,4").split(",")
    subprocess.run(
        [sys.executable, "-m", "tests.workspace.killing", seed, kills],
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        check=True,
        timeout=3000,
    )
