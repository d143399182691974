"""What an update costs: reading unchanged photographs again, and extracting 1% more.

The 100,000 photographs are generated noise. Times are processor seconds of this process.
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import DATA, Row, empty_workspace, print_rows
from spml_core import Lab

PHOTOGRAPHS, CLASSES = 100_000, 20


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def unchanged(folder: Path) -> Iterator[Row]:
    random, lab = np.random.default_rng(0), Lab()
    for number in range(PHOTOGRAPHS):
        (place := folder / f"class {number % CLASSES}").mkdir(exist_ok=True)
        noise = random.integers(256, size=(16, 16, 3), dtype=np.uint8)
        Image.fromarray(noise).save(place / f"{number}.jpg")
    adding = seconds(lambda: lab.add("large", folder))
    again = seconds(lambda: lab.update("large"))
    yield f"Adding {PHOTOGRAPHS:,} photographs", f"{adding:.1f} s"
    yield "Updating them, unchanged", f"{again:.1f} s ({again / adding:.2f} times)"


def one_percent_more(folder: Path) -> Iterator[Row]:
    photos, lab = sorted((DATA / "specialist/clothing/images").rglob("*.jpg"))[:505], Lab()

    def extract() -> None:
        lab.extract_features("team", "dinov2-small", regions=True)

    for number, photo in enumerate(photos):
        if number == 500:
            lab.add("team", folder)
            from spml_core.features import running  # noqa: F401 (loading torch is not extraction)

            first = seconds(extract)
        (place := folder / f"class {number % 5}").mkdir(exist_ok=True)
        shutil.copy(photo, place)
    more = seconds(lambda: (lab.update("team"), extract()))
    yield "Extracting `dinov2-small` regions from 500 photographs", f"{first:.1f} s"
    yield "Updating with 5 more, and extracting", f"{more:.1f} s ({more / first:.1%})"


if __name__ == "__main__":
    for part in (unchanged, one_percent_more):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with empty_workspace(), tempfile.TemporaryDirectory() as scratch:
                print_rows(part(Path(scratch)))
