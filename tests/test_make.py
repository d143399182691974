"""The first `make run`, on a computer whose Python or wheels do not fit. Nothing is installed."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, need

OLD = f"""#!/bin/sh
exec {sys.executable} -c 'import sys; sys.version_info = (3, 9); exec(sys.argv[2])' "$@"
"""


@pytest.fixture
def checkout(tmp_path):
    need(shutil.which("make"), "make")
    for name in ("Makefile", "pyproject.toml", "requirements.txt", "requirements-dev.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "python3.9").write_text(OLD)
    (tmp_path / "python3.9").chmod(0o755)
    return tmp_path


def make(checkout, *arguments):
    offline = os.environ | {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "", "MAKEFLAGS": ""}
    command = ["make", "run", *arguments]
    return subprocess.run(command, cwd=checkout, env=offline, capture_output=True, text=True)


def test_an_old_python_is_refused_and_leaves_nothing(checkout):
    done = make(checkout, "PYTHON=./python3.9")
    assert done.returncode and "3.11" in done.stderr
    assert not (checkout / ".venv").exists()


def test_an_old_pythons_environment_is_made_anew_and_a_missing_wheel_has_a_way_out(checkout):
    (checkout / ".venv" / "bin").mkdir(parents=True)
    shutil.copy(checkout / "python3.9", checkout / ".venv" / "bin" / "python")
    done = make(checkout, f"PYTHON={sys.executable}")
    assert (checkout / ".venv" / "bin" / "python").samefile(sys.executable)
    assert done.returncode and "PINS=no" in done.stderr.splitlines()[-2]
    (install,) = [s for s in make(checkout, "-n", "PINS=no").stdout.splitlines() if "install " in s]
    assert "pytest" in install and "==" not in install and "requirements" not in install
