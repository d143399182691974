"""How long `spml answers` takes to list and export a pilot of 300 images with 5,000 classes.

The data is synthetic. If SPML_BENCH_BASELINE names the folder of another version of the package,
that version is measured on the same work, and the ratio is given.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Row, print_rows

IMAGES, CLASSES, PILOT = 10_000, 5000, 300
THIS = Path(__file__).resolve().parents[1]
WORK = {
    "Handing in": ("answers", "team", "pilot.csv"),
    "Listing": ("answers", "team"),
    "Exporting": ("answers", "team", "--out", "all.csv"),
}


def measure(package: Path, folder: Path, *arguments: str) -> tuple[float, float]:
    """Processor seconds, which other programs do not disturb, and the peak memory in MB."""
    settings = os.environ | {"PYTHONPATH": str(package), "SPML_HOME": str(folder / "home")}
    command = [sys.executable, "-P", "-m", "spml_core", *arguments]
    with subprocess.Popen(command, cwd=folder, env=settings, stdout=subprocess.DEVNULL) as process:
        _, status, used = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return used.ru_utime + used.ru_stime, used.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def measure_all(package: Path) -> dict[str, tuple[float, float]]:
    files = [f"{row:05}.jpg" for row in range(IMAGES)]
    names = np.array([f"class {label:04}" for label in range(CLASSES)])
    labels = pd.DataFrame({"file_name": files, "label": names[np.arange(IMAGES) % CLASSES]})
    present = np.random.default_rng(0).random((PILOT, CLASSES)) < 2 / CLASSES
    pilot = pd.DataFrame(present | np.eye(PILOT, CLASSES, dtype=bool), files[:PILOT], names)
    with tempfile.TemporaryDirectory() as scratch:
        labels.to_csv((folder := Path(scratch)) / "labels.csv", index=False)
        measure(package, folder, "add", "team", "labels.csv")
        pilot.astype(int).to_csv(folder / "pilot.csv", index_label="file_name")
        return {work: measure(package, folder, *arguments) for work, arguments in WORK.items()}


def rows() -> Iterator[Row]:
    baseline = os.environ.get("SPML_BENCH_BASELINE")
    before = measure_all(Path(baseline)) if baseline else {}
    for work, (seconds, memory) in measure_all(THIS).items():
        text = f"{seconds:.1f} s of processor time, {memory:,.0f} MB"
        if before:
            then, its_memory = before[work]
            text += f"; {then / seconds:.1f} times as fast as {then:.1f} s, {its_memory:,.0f} MB"
        yield f"{work} {PILOT * CLASSES:,} answers of {CLASSES:,} classes", text


if __name__ == "__main__":
    print_rows(rows())
