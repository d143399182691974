"""How tests/fixtures/workspace-v2.zip was written: by this script, on the code of 9369648.

    PYTHONPATH=CHECKOUT_OF_9369648 python tests/release/record_format_2.py FIXTURE.zip

It is never written again. A later release adds a fixture of its own.
"""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from importlib import import_module
from pathlib import Path
from unittest.mock import patch
from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
from surface import command

from spml_core import Lab
from spml_core.datasets.demo import draw_scene, make_demo

ROOT = Path("/tmp/spml-release")
CLASSES = ("bird", "car", "dog", "person")
READ = [
    "list --json",
    "show team --json",
    "stored team --json",
    "features team --list --json",
    "results team --json",
    "answers team --json",
    "answers team --out out.csv",
    "predict team new --foreground --json",
    "trash --json",
    "jobs --json",
]


def write_photographs():
    """Demo scenes, sorted into folders by their largest object. Returns each one's true classes."""
    demo, truth = make_demo(seed=2, images=160), {}
    for row in range(len(demo)):
        own = demo.boxes.of(row)
        by_size = demo.boxes.label[own][demo.boxes.xywh[own, 2:].prod(axis=1).argsort()]
        if names := [demo.classes[at] for at in by_size if demo.classes[at] in CLASSES]:
            folder = Path("photos", names[-1]) if len(truth) < 48 else Path("new")
            folder.mkdir(parents=True, exist_ok=True)
            draw_scene(demo, row).resize((64, 48)).save(folder / f"{row}.jpg", quality=70)
            truth[f"{row}.jpg"] = names
        if len(truth) == 52:
            return truth
    raise AssertionError


def answer(truth):
    command("pilot team --size 12 --out pilot.csv")
    pilot = pd.read_csv("pilot.csv")
    for name in CLASSES:
        pilot[name] = ["yes" if name in truth[file] else "no" for file in pilot["file_name"]]
    pilot.to_csv("pilot.csv", index=False)
    command("answers team pilot.csv")
    asked = Lab().review("team", per_class=2).table[["file_name", "class"]].to_numpy()
    Lab().answer("team", [(file, name, name in truth[file]) for file, name in asked])
    Lab().answer("team", [(*asked[0], asked[0][1] not in truth[asked[0][0]])])
    Lab().undo_answers("team")


def leave_waiting():
    """An extraction that died after its first shard, and a training job that never started."""
    job, queue = map(import_module, ["spml_core.studies.features.job", "spml_core.jobs.queue"])

    def save_and_die(*arguments, save=job.save_arrays):
        save(*arguments)
        raise SystemExit

    with (
        patch.object(job, "SHARD", 16),
        patch.object(job, "save_arrays", save_and_die),
        patch.object(queue.Queue, "_start_worker"),
    ):
        command("features zipped --backbone builtin --resolution 32 --foreground")
        command("train team --loss em --seeds 0 --epochs 2 --lr 0.01 --detach")


def record(fixture):
    (ROOT / "files").mkdir(parents=True)
    os.chdir(ROOT / "files")
    os.environ["SPML_HOME"] = str(ROOT / "home")
    truth = write_photographs()
    shutil.make_archive("photos", "zip", "photos")
    for line in (
        "add team photos",
        "features team --backbone builtin --resolution 48 --regions --foreground",
        "retrain team --foreground",
        "train team --loss an --seeds 0,1 --epochs 3 --lr 0.01 --foreground",
        "remove team --runs an:given",
        "add zipped photos.zip",
        "add gone photos.zip",
        "remove gone",
    ):
        command(line)
    answer(truth)
    command("retrain team --foreground")
    command("model team --out model.npz")
    leave_waiting()
    with closing(sqlite3.connect(ROOT / "home" / "workspace.sqlite")) as database:
        database.execute("VACUUM")
    with ZipFile(fixture, "w", ZIP_DEFLATED) as archive:
        files = [path for path in sorted(ROOT.rglob("*")) if path.is_file()]
        for path in (path for path in files if path.suffix != ".lock"):
            archive.write(path, path.relative_to(ROOT))
        times = {path.relative_to(ROOT).as_posix(): path.stat().st_mtime for path in files}
        with patch("spml_core.jobs.queue.Queue._start_worker"):
            read = {line: command(line) for line in reversed(READ)}
        archive.writestr("expected.json", json.dumps({"read": read, "times": times}))
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
