"""Adding and reopening COCO 2014, against pycocotools: python -m benchmarks.datasets

Each measurement is made in a process of its own, after its imports.
"""

import contextlib
import gzip
import io
import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from pycocotools.coco import COCO

from benchmarks.common import DATA, print_rows
from spml_core.readers.reading import read_dataset
from spml_core.workspace.workspace import Workspace

TRAIN = DATA / "coco-2014-annotations" / "instances_train2014.json.gz"
OFFICIAL_BYTES = 330_000_000


class Cost(NamedTuple):
    seconds: float
    peak_mb: float  # of the whole process
    added_mb: float  # over what the imports took


def write_copy(path: Path, share: float, padded_to: int) -> None:
    """The first `share` of the images, with made-up polygons up to about `padded_to` bytes."""
    document = msgspec.json.decode(gzip.decompress(TRAIN.read_bytes()))
    document["images"] = document["images"][: round(share * len(document["images"]))]
    kept = {image["id"] for image in document["images"]}
    records = [record for record in document["annotations"] if record["image_id"] in kept]
    document["annotations"] = records
    for record in records:
        area = round(record["bbox"][2] * record["bbox"][3] * 0.7, 4)
        record |= {"area": area, "iscrowd": 0, "segmentation": [[]]}
    room = (padded_to - len(msgspec.json.encode(document))) / len(records)
    outline = np.random.default_rng(0).integers(10_000, 48_000, 10_000) / 100
    numbers, length = outline.tolist(), len(msgspec.json.encode(outline.tolist())) / len(outline)
    for place, record in enumerate(records):
        start = place % 9_000
        corners = int((place + 1) * room / length / 2) - int(place * room / length / 2)
        record["segmentation"] = [numbers[start : start + 2 * corners]]
    path.write_bytes(msgspec.json.encode(document))


def add(path: Path, home: Path) -> None:
    Workspace(home).add("coco", read_dataset(path))


def reopen(home: Path) -> None:
    assert len(Workspace(home).stores()["coco"].dataset)


def load_with_pycocotools(path: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        COCO(str(path))


def peak_mb() -> float:
    """Linux's own high-water mark. getrusage would carry the parent's over."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def measured(work: Callable[..., None], *arguments: Any) -> Cost:
    before, start = peak_mb(), time.perf_counter()
    work(*arguments)
    return Cost(time.perf_counter() - start, peak_mb(), peak_mb() - before)


def cost(work: Callable[..., None], *arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, work, *arguments).result()


def main() -> None:
    if not TRAIN.exists() or not Path("/proc/self/status").exists():
        print(f"Skipped: this needs Linux and {TRAIN}. SPML_BENCH_DATA names the data's folder.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        padded, tenth = folder / "padded.json", folder / "tenth.json"
        cost(write_copy, padded, 1, OFFICIAL_BYTES)
        cost(write_copy, tenth, 0.1, OFFICIAL_BYTES // 10)
        size = padded.stat().st_size / 1e6
        theirs = cost(load_with_pycocotools, padded)
        ours = cost(add, padded, folder / "padded")
        small = cost(add, tenth, folder / "tenth")
        plain = cost(add, TRAIN, folder / "plain")
        again = cost(reopen, folder / "padded")

    def against_theirs(of: Cost) -> str:
        return (
            f"{of.seconds:.1f} s ({of.seconds / theirs.seconds:.2f}×), "
            f"{of.peak_mb:,.0f} MB ({of.peak_mb / theirs.peak_mb:.2f}×)"
        )

    growth = (
        f"{ours.seconds / small.seconds:.1f}× time, {ours.added_mb / small.added_mb:.1f}× memory"
    )
    rows = [
        (f"pycocotools.COCO, train2014 padded to {size:.0f} MB", against_theirs(theirs)),
        ("Add the padded copy", against_theirs(ours)),
        ("Add train2014, gzipped and without polygons", against_theirs(plain)),
        ("Reopen it in a new process", f"{again.seconds:.2f} s"),
        ("Add ten times the images (all against a tenth)", growth),
    ]
    print_rows(rows)


if __name__ == "__main__":
    main()
