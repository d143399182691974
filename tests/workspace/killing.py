"""Run as a script by test_kills.py: forks commands, and kills each at a seeded moment.

A moment is the n-th call that touches a file or the database, so a seed gives the same one on any
computer, and no kill is wasted on Python's start.
"""

import os
import random
import shutil
import signal
import sys
import traceback
from pathlib import Path

from spml_core import Lab
from spml_core.pipeline.repairing import plan_repair
from spml_core.workspace.workspace import Workspace
from tests.release.surface import command

TOUCHING = {"execute", "executemany", "executescript", "__exit__", "close", "open", "write"}
TOUCHING |= {"fsync", "replace", "rename", "unlink", "rmdir", "mkdir", "flock"}
TRAIN = "train new --loss an,em --bias size --seeds 0,1 --epochs 2 --lr 0.01 --foreground"
STEPS = [
    "add new scenes.zip",
    "features new --backbone builtin --resolution 32 --foreground",
    TRAIN,
    "remove new --label-sets size",
    "restore new",
    "remove new",
    "restore new",
]


def in_child(line, fatal_call=0):
    """The number of such calls that it made, or None if it was killed."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        calls = 0

        def count(frame, event, function):
            nonlocal calls
            if event == "c_call" and function.__name__ in TOUCHING:
                calls += 1
                if calls == fatal_call:
                    os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(count)
            command(line)
            os.write(writing, b"%d" % calls)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writing)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL), f"spml {line} failed"
    with open(reading) as pipe:  # noqa: PTH123
        return int(pipe.read()) if status == 0 else None


def state():
    """All finished work, each file of which must be whole; and what the trash holds."""
    lab, found = Lab(), {}
    for name, store in Workspace().stores().items():
        assert all(Path(photo).is_file() for photo in store.dataset.photos if photo)
        repair = plan_repair(store, None, None)
        assert not (repair.remade or repair.lost)
        found[name, "dataset"] = store.key
        found |= {(name, *row[:2]): row[2:] for row in lab.stored(name).itertuples(index=False)}
    return found, [(each.dataset, each.counts) for each in lab.trash()]


def put_back(copy, home):
    shutil.rmtree(home)
    shutil.copytree(copy, home)


def main(seed, kills):
    chance, home = random.Random(seed), Workspace().home
    untouched = shutil.copytree(home, home.with_name("untouched"))
    # So that all is imported once, and not in every child. A loaded extractor has threads, which
    # would not survive the fork, so the children get one of another resolution.
    for line in STEPS:
        command(line.replace("32", "40"))
    put_back(untouched, home)
    for step, line in enumerate(STEPS):
        before, start = state(), shutil.copytree(home, home.with_name(f"before-{step}"))
        calls = in_child(line)
        after, end = state(), shutil.copytree(home, home.with_name(f"after-{step}"))
        killed = 0
        # Half of the moments lie in the last stretch, where results are put in their place.
        for first in [1, max(calls - 60, 1)] * (kills // 2):
            put_back(start, home)
            moment = chance.randrange(first, calls)
            killed += in_child(line, moment) is None
            now, where = state(), f"spml {line}, killed at call {moment} of {calls}"
            if line.startswith("re"):
                assert now in (before, after), where
            else:
                assert before[0].items() <= now[0].items() <= after[0].items(), where
            if now != after or line.startswith("add"):
                in_child(line)
            assert state() == after, where
            assert len(list(home.glob("imports/*"))) == len(list(end.glob("imports/*"))), where
            assert len(list(home.glob("datasets/*"))) == len(list(end.glob("datasets/*"))), where
        assert killed >= kills // 2, line
        put_back(end, home)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
