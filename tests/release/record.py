"""How tests/fixtures/workspace-v1-full.zip was written: by this script, on the code of 320fc0a.

    PYTHONPATH=CHECKOUT_OF_320fc0a python tests/release/record.py FIXTURE.zip

It is never written again. A later release adds a fixture of its own.
"""

# ruff: noqa: E501

import io
import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
from surface import call, command, commands, signatures

from spml_core.datasets.demo import make_demo
from spml_core.readers.photos import open_photo

ROOT = Path("/tmp/spml-release")
PLUGIN = '''from spml_core import Loss


def focal(b, gamma):
    return b.cost(
        named=-((1 - b.p).detach() ** gamma) * b.log_p,
        unknown=-(b.p.detach() ** gamma) * b.log_not_p,
    )


def crowded(pairs):
    """Classes with many boxes catch the eye."""
    return pairs.boxes**2


LOSSES = {"focal": Loss(focal, search={"gamma": [1, 2]})}
BIASES = {"crowded": crowded}
'''
QUICK = "--epochs 3 --lr 0.01 --foreground --json"
ADDED = [
    "add zipped scenes.zip --captions captions.json --json",
    "add pilot pilot.json --single-positives singles.csv --json",
    "add twice scenes.json --frequencies weights.csv --json",
    "features zipped --from-npy scenes.npy --row-order file --as imported --json",
    "features twice --from-npy scenes.npy --row-order file --json",
    "features pilot --from-npy pilot.npy,singles.npy --row-order file --json",
    "labels zipped --from-csv answers.csv --as own --json",
    "labels zipped --bias location,custom --size-exponent 2 --seeds 0,1 --json",
    "vocabulary zipped --use vocabulary.txt",
    "annotators zipped --pilot own --save-for zipped --json",
]
ONCE = [
    "labels twice --from-csv answers.csv --as none",
    "features zipped --backbone builtin --foreground",
]
TRAINED = [
    f"train zipped --features builtin --loss an --bias uniform,size --seeds 0 {QUICK}",
    f"train zipped --features imported --loss an,role --validation single --k 2.5 --bias size,full --seeds 0 {QUICK}",
    f"train zipped --features imported --protocol paper --batch-size 16 --loss an --bias size --seeds 0 {QUICK}",
    "sweep zipped --features imported --missing 0,0.5 --seeds 0 --foreground --json",
    "budget zipped --features imported --loss an --bias uniform --full-fraction 0,0.5,1 --seeds 0,1 --foreground --json",
    f"train zipped --features imported --loss an --bias semantic,caption,fitted,own,full --seeds 0 {QUICK}",
    f"train zipped --features imported --loss an --bias size,none --full-fraction 0.25 --seeds 0 {QUICK}",
    f"train zipped --features imported --loss an-ls --param smoothing=0.05,0.2 --bias custom --size-exponent 2 --seeds 0 {QUICK}",
    f"train zipped --features imported --plugin mine.py --loss an,focal,role --bias uniform,size,crowded --seeds 0,1 {QUICK}",
    f"train pilot --loss an,em --seeds 0 {QUICK}",
    f"train twice --loss an --bias semantic --seeds 0 {QUICK}",
]
RENAMED = [
    f"train twice --plugin {name}.py --loss an,focal --bias crowded --seeds 0,1,2 {QUICK}"
    for name in ("mine", "renamed")
]
UNFINISHED = (
    "train pilot --plugin mine.py --loss focal --seeds 5 --epochs 6 --lr 0.01 --foreground --json"
)
CANCELLED = [
    "sweep twice --missing 0.25 --mechanism random --seeds 0 --detach",
    "features zipped --backbone builtin --resolution 64 --detach",
]
READ = [
    "jobs --json",
    "list --json",
    "show zipped --json",
    "show pilot --json",
    "show zipped --image 7 --plugin mine.py --json",
    "biases zipped --plugin mine.py --json",
    "features zipped --list --json",
    "results zipped --json",
    "results pilot --json",
    "compare zipped an:size an:uniform --json",
    "classes zipped --loss an --bias size --json",
    "classes zipped --loss an --bias size --missed {common} --json",
    "export zipped --loss focal --bias crowded --seed 1 --scores out.csv --weights out.npz",
    "export zipped --loss an --bias none --full-fraction 0.25 --scores out.csv",
    "export pilot --loss em --bias own --scores out.csv",
    "labels zipped --bias size --seed 1 --split all --out out.csv",
    "labels zipped --bias fitted --out out.json",
    "labels zipped --bias own --out out.npy",
    "labels zipped --bias location --out out-cole",
    "vocabulary zipped --out out.txt",
    "annotators zipped --json",
    "review zipped --loss an --bias size --seed 0 --length 10 --json",
    "download --json",
    "simulate --size 1000 --missing 0,0.5 --json",
    "simulate --size 1000 --missing 0.5 --evaluation --repeats 2 --json",
    "simulate --size 1000 --missing 0.5 --repair --audited 100 --json",
    "simulate risk --json",
    "simulate audit --recorded-rate 0.1 --audited 200 --found 20 --json",
    "simulate perfect --json",
]
CALLS = [
    "lab.datasets()",
    "lab.runs('zipped')",
    "lab.table('zipped')",
    "lab.table('zipped', full_fraction=0.25)",
    "lab.table('zipped', study='imported, fast')",
    "lab.survival('zipped', 'semantic')",
    "lab.survival('pilot', 'own')",
    "Lab(plugin='mine.py').survival('zipped', 'crowded')",
    "lab.train('zipped', losses=['an'], biases=['uniform'], seeds=[0, 1], features='imported', full_fractions=[0.5])",
    "lab.import_features('twice', 'scenes.npy', row_order='file')",
]


def write_inputs():
    """Demo scenes at a fifth of their size, as a user's own files. Gives the commonest class."""
    demo, random, scale = make_demo(seed=1, images=120), np.random.default_rng(0), 0.2
    names = [f"{number}.jpg" for number in demo.image_ids]
    width, height = (round(side * scale) for side in demo.sizes[0])

    def coco(rows):
        boxes = zip(
            demo.boxes.image.tolist(), demo.boxes.label.tolist(), demo.boxes.xywh, strict=True
        )
        images = [
            {"id": n + 1, "file_name": names[n], "width": width, "height": height} for n in rows
        ]
        annotations = [
            {
                "id": id,
                "image_id": n + 1,
                "category_id": label + 1,
                "bbox": (box * scale).round(1).tolist(),
            }
            for id, (n, label, box) in enumerate(boxes, 1)
            if n in rows
        ]
        categories = [{"id": id, "name": name} for id, name in enumerate(demo.classes, 1)]
        return json.dumps({"images": images, "annotations": annotations, "categories": categories})

    with ZipFile("scenes.zip", "w") as archive:
        archive.writestr("annotations.json", coco(range(120)))
        for row, name in enumerate(names):
            open_photo(demo, row).image.resize((width, height)).save(
                file := io.BytesIO(), "JPEG", quality=40
            )
            archive.writestr(f"images/{name}", file.getvalue())
    Path("scenes.json").write_text(coco(range(120)))
    Path("pilot.json").write_text(coco(range(50)))
    captions = enumerate(zip(demo.captions.image.tolist(), demo.captions.text, strict=True))
    annotations = [{"id": id, "image_id": row + 1, "caption": text} for id, (row, text) in captions]
    Path("captions.json").write_text(json.dumps({"annotations": annotations}))
    answers = pd.DataFrame({"file_name": names, "class": np.array(demo.classes)[demo.clicks.label]})
    answers.to_csv("answers.csv", index=False)
    answers[50:].to_csv("singles.csv", index=False)
    pd.DataFrame({"class": demo.classes, "weight": range(1, 17)}).to_csv("weights.csv", index=False)
    x = (demo.labels @ random.normal(size=(16, 12)) + random.normal(size=(120, 12))).astype("f4")
    for name, rows in (("scenes", x), ("pilot", x[:50]), ("singles", x[50:])):
        np.save(name, rows)
    Path("vocabulary.txt").write_text("".join(f"{name}: {name}s\n" for name in demo.classes))
    for name in ("mine.py", "renamed.py"):
        Path(name).write_text(PLUGIN)
    return demo.classes[demo.labels.sum(0).argmax()]


def leave_unfinished():
    """A job whose process died just after its first checkpoint, and two that were cancelled."""
    from spml_core.jobs import queue, slices
    from spml_core.workspace import checkpoints

    def save_and_die(*arguments, save=checkpoints.save_checkpoint):
        save(*arguments)
        raise SystemExit

    with (
        patch.object(slices, "SLICE_SECONDS", 0),
        patch.object(checkpoints, "save_checkpoint", save_and_die),
        patch.object(queue.Queue, "_start_worker"),
    ):
        command(UNFINISHED.removesuffix(" --json"))
        for line in CANCELLED:
            command(f"jobs --cancel {command(f'{line} --json')['json'][0]['id']}")


def record(fixture):
    (ROOT / "files").mkdir(parents=True)
    os.chdir(ROOT / "files")
    os.environ["SPML_HOME"] = str(ROOT / "home")
    common = write_inputs()
    expected = {"added": {line: command(line) for line in ADDED}}
    for line in ONCE:
        command(line)
    for line in TRAINED:
        command(line)
    expected["renamed"] = {line: command(line) for line in RENAMED}
    expected["trained"] = {line: command(line) for line in TRAINED}
    leave_unfinished()
    with closing(sqlite3.connect(ROOT / "home" / "workspace.sqlite")) as database:
        database.execute("VACUUM")
    with ZipFile(fixture, "w", ZIP_DEFLATED) as archive:
        for path in sorted(ROOT.rglob("*")):
            if path.is_file() and path.suffix != ".lock":
                archive.write(path, path.relative_to(ROOT))
        expected["read"] = {
            line: command(line) for each in READ if (line := each.format(common=common))
        }
        expected["calls"] = {expression: call(expression) for expression in CALLS}
        expected["unfinished"] = {UNFINISHED: command(UNFINISHED)}
        expected |= {"commands": commands(), "signatures": signatures()}
        archive.writestr("expected.json", json.dumps(expected))
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
