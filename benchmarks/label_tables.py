"""Adding a table of a million rows, against a tenth of it: python -m benchmarks.label_tables

The tables are made up. Each is added in a process of its own, and timed by processor time.
"""

import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import print_rows
from spml_core import Lab

ROWS = 1_000_000


def lists(rows: int) -> pd.DataFrame:
    """An image to a row, with three of 80 classes, so that few cells repeat."""
    drawn = np.random.default_rng(0).integers(80, size=(rows, 3)).tolist()
    labels = [";".join(f"class_{label}" for label in each) for each in drawn]
    split = np.where(np.arange(rows) % 5, "train", "test")
    return pd.DataFrame({"file": _names(np.arange(rows)), "labels": labels, "split": split})


def answers(rows: int) -> pd.DataFrame:
    """As Open Images: a row for each class that was checked, five to an image."""
    random = np.random.default_rng(0)
    label = [f"class_{label}" for label in random.integers(500, size=rows).tolist()]
    image = _names(np.arange(rows) // 5)
    return pd.DataFrame(
        {"image": image, "label": label, "confidence": random.integers(2, size=rows)}
    )


def columns(rows: int) -> pd.DataFrame:
    """As CheXpert: a column for each of 14 classes."""
    marks = np.random.default_rng(0).random((rows, 14)) < 0.2
    table = pd.DataFrame(marks.astype(int)).add_prefix("finding_")
    return table.assign(path=_names(np.arange(rows)))


def _names(numbers: np.ndarray) -> list[str]:
    return [f"img{number:07}.jpg" for number in numbers.tolist()]


def seconds_to_add(path: Path) -> float:
    lab, start = Lab(path.with_suffix("")), time.process_time()
    lab.add("table", path)
    return time.process_time() - start


def main() -> None:
    rows = []
    for shape in (lists, answers, columns):
        seconds = []
        with tempfile.TemporaryDirectory() as scratch:
            for size in (ROWS, ROWS // 10):
                shape(size).to_csv(path := Path(scratch, f"{size}.csv"), index=False)
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    seconds.append(pool.submit(seconds_to_add, path).result())
        measured = f"{seconds[0]:.1f} s, {seconds[0] / seconds[1]:.1f}× a tenth of it"
        rows.append((f"Add {ROWS:,} rows of {shape.__name__}", measured))
    print_rows(rows)


if __name__ == "__main__":
    main()
