"""The models on data that is unlike COCO: garments, and land use in aerial photographs.

`python -m benchmarks.specialist FOLDER [DATASET..]` keeps the workspace there, and goes on where it
stopped.
"""

import sys
import tempfile

import pandas as pd

from benchmarks.common import DATA, require
from benchmarks.undoing import MODELS_OF, show
from spml_core import Lab

FOLDER = DATA / "specialist"
# Each dataset's file type, and a bias that it can supply. The aerial photographs have no boxes.
DATASETS = {"clothing": ("json", "size"), "aerial": ("csv", "semantic")}


def add(lab: Lab, name: str) -> None:
    files, (suffix, bias) = FOLDER / name, DATASETS[name]
    sides = {"frequencies": files / "frequencies.csv"} if bias == "semantic" else {}
    test = files / f"test.{suffix}"
    lab.add(name, files / f"train.{suffix}", test=test, images=files / "images", **sides)


def measure(lab: Lab, name: str, backbone: str) -> None:
    settings = {"features": backbone, "models": MODELS_OF[backbone], "losses": "an"}
    biased = lab.train(name, biases=["uniform", DATASETS[name][1]], **settings)
    full = lab.train(name, biases="full", seeds=0, **settings)
    show(f"Test mAP of {name} on {backbone}", pd.concat([biased, full]))


def main(home: str, names: list[str]) -> None:
    lab = Lab(home)
    for name in names or DATASETS:
        if name not in lab.datasets():
            add(lab, name)
        for backbone in MODELS_OF:
            measure(lab, name, backbone)


if __name__ == "__main__":
    require(FOLDER)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch, sys.argv[2:])
