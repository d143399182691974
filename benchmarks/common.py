"""What the benchmarks share."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

DATA = Path(os.environ.get("SPML_BENCH_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
SAMPLE, COCO = DATA / "coco-sample", DATA / "coco-2014-annotations"

Row = tuple[str, str]  # work, measured


@dataclass(frozen=True)
class Outcome:
    result: Any
    seconds: float
    peak_gb: float


def print_rows(rows: Iterable[Row]) -> None:
    print("| Work | Measured |\n| --- | --- |")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)


def require(folder: Path) -> None:
    if not folder.is_dir():
        print(f"Skipped: {folder} is absent. SPML_BENCH_DATA names the folder that holds it.")
        sys.exit()


def chromium() -> str:
    if path := shutil.which("chromium") or shutil.which("chromium-browser"):
        return path
    print("Skipped: Chromium is not on PATH.")
    sys.exit()


@contextmanager
def empty_workspace() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["SPML_HOME"] = home
        yield


@cache
def product_rate() -> float:
    """The best of several large `torch.mm`, in FLOP/s, on the device that training uses."""
    import torch

    a = torch.randn(2048, 2048, device=torch.accelerator.current_accelerator(check_available=True))
    times = []
    for _ in range(12):
        start = time.perf_counter()
        torch.mm(a, a)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * 2048**3 / min(times)


def spml(*arguments: object) -> Outcome:
    """Run a command to its end. Its memory covers the work only with --foreground."""
    import psutil

    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output:
        command = [sys.executable, "-m", "spml_core", *map(str, arguments), "--json"]
        process = psutil.Popen(command, stdout=output)
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Outcome(json.load(output), time.perf_counter() - start, peak / 1e9)


def add_sample() -> None:
    """The COCO sample with its resnet50 features, as `sample`."""
    require(SAMPLE)
    files = SAMPLE / "annotations"
    sides = ("--test", files / "instances_val.json", "--frequencies", files / "frequencies.csv")
    spml("add", "sample", files / "instances_train.json", *sides)
    arrays = ",".join(str(SAMPLE / f"features/resnet50_224_{s}.npy") for s in ("train", "val"))
    spml("features", "sample", "--from-npy", arrays, "--row-order", "file")
