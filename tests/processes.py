"""`spml` as a process of its own, forked from one that has already done the imports."""

import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import pytest

from spml_core.cli.main import MODULES, main

# Tests run side by side, with workers of their own: more threads would only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# They start hundreds of processes, which should not each compile the package.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# With torch and scikit-learn loaded, each full collection has very many objects to visit.
gc.set_threshold(100_000)

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["torch", *{f"spml_core.cli.{m}" for m in MODULES.values()}])


def _read_at_start():
    prefixes = "PYTHON", "OMP_", "HF_"
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


_USUAL = _read_at_start()


def run(arguments):
    if _read_at_start() != _USUAL:  # a fork would come too late for these
        command = [sys.executable, "-m", "spml_core", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=600)
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        process = _processes.Process(target=_command, args=(arguments, dict(os.environ), streams))
        with pytest.MonkeyPatch.context() as patch:
            # The child would run `__main__` again, and AppTest leaves a page there.
            patch.setitem(sys.modules, "__main__", ModuleType("__main__"))
            process.start()
        process.join(600)
        process.kill()
        printed = (stream.read_text() for stream in streams)
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _command(arguments, environment, streams):
    for descriptor, stream in enumerate(streams, 1):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = ["spml", *arguments]
    main()
