"""How long `spml quality` takes with very many classes, and after very many rounds of answers.

The data is synthetic: each image has three random classes, its features are a noisy sum of their
vectors, and the label table names one of them. Only documented calls are used, so the same file
also measures another version of the package that is put on PYTHONPATH.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import Row, empty_workspace, print_rows
from spml_core import Lab

PILOT, DIMENSIONS = 300, 32


def team(folder: Path, images: int, classes: int) -> tuple[Lab, pd.DataFrame]:
    """Add a dataset, train a first model and label a pilot. Also returns the true labels."""
    lab, random = Lab(), np.random.default_rng(0)
    shown = np.column_stack(
        [np.arange(images) % classes, random.integers(classes, size=(images, 2))]
    )
    files = [f"{row:05}.jpg" for row in range(images)]
    names = np.array([f"class {label:04}" for label in range(classes)])
    pd.DataFrame({"file_name": files, "label": names[shown[:, 0]]}).to_csv(
        folder / "labels.csv", index=False
    )
    features = random.normal(size=(classes, DIMENSIONS))[shown].sum(axis=1)
    np.save(folder / "features.npy", features + random.normal(size=features.shape))
    lab.add("team", folder / "labels.csv")
    lab.import_features("team", folder / "features.npy", row_order="file")
    lab.train("team", losses="an", seeds=0, epochs=2, learning_rates=0.03)

    present = np.zeros((images, classes), bool)
    np.put_along_axis(present, shown, True, axis=1)
    truth = pd.DataFrame(present, pd.Index(files, name="file_name"), names)
    pilot = truth.loc[lab.pilot("team", PILOT).table["file_name"]]
    pilot.astype(int).to_csv(folder / "pilot.csv")
    lab.import_answers("team", folder / "pilot.csv")
    return lab, truth


def time_quality() -> str:
    """The processor time of the whole command, which other programs do not disturb."""
    before = os.times()
    command = [sys.executable, "-P", "-m", "spml_core", "quality", "team", "--json"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return f"{sum(os.times()[2:4]) - sum(before[2:4]):.1f} s of processor time"


def many_classes(folder: Path) -> Row:
    team(folder, 10_000, 5000)
    return f"`quality`: 5,000 classes, 10,000 images, a pilot of {PILOT}", time_quality()


def many_rounds(folder: Path) -> Row:
    lab, truth = team(folder, 5000, 80)
    for _ in range(50):
        asked = lab.review("team", per_class=1).table
        pairs = zip(asked["file_name"], asked["class"], strict=True)
        lab.answer("team", [(file, name, bool(truth.loc[file, name])) for file, name in pairs])
        lab.retrain("team")
    return "`quality` after 50 rounds: 80 classes, 5,000 images", time_quality()


def rows() -> Iterator[Row]:
    for measure in (many_classes, many_rounds):
        with empty_workspace(), tempfile.TemporaryDirectory() as folder:
            yield measure(Path(folder))


if __name__ == "__main__":
    print_rows(rows())
