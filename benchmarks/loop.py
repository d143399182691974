"""From class folders to tags, on the COCO sample. The true labels stand in for annotators.

The training photographs are sorted into folders by a `size` label set. The sample's test
photographs are never added: they are only tagged, after each step.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score

from benchmarks.common import SAMPLE, empty_workspace, require
from spml_core import Lab
from spml_core.pipeline.labels.label_sets import export
from spml_core.workspace.workspace import Workspace

MODELS = {"dinov2-small": "regions", "siglip-base": "regions-names"}
PILOT, PER_CLASS = 300, 12


def true_labels(split: str) -> dict[str, set[str]]:
    coco = json.loads((SAMPLE / f"annotations/instances_{split}.json").read_text())
    classes = {each["id"]: each["name"] for each in coco["categories"]}
    files = {each["id"]: Path(each["file_name"]).name for each in coco["images"]}
    labels: dict[str, set[str]] = {name: set() for name in files.values()}
    for box in coco["annotations"]:
        labels[files[box["image_id"]]].add(classes[box["category_id"]])
    return labels


def sort_into_folders(lab: Lab, photos: dict[str, Path], folder: Path) -> None:
    lab.add("sample", SAMPLE / "annotations/instances_train.json")
    (drawn,) = lab.starvation("sample", ["size"], [0], draw=True).label_sets
    (folder / "named.csv").write_bytes(export(Workspace().stores()["sample"], drawn, "csv", "all"))
    for file, name in pd.read_csv(folder / "named.csv")[["file_name", "class"]].to_numpy():
        (place := folder / "sorted" / name).mkdir(parents=True, exist_ok=True)
        shutil.copy(photos[Path(file).name], place)
    lab.add("team", folder / "sorted")


def steps(lab: Lab, model: str, folder: Path) -> Iterator[tuple[str, str]]:
    """Each step's name and run."""
    truth, file = true_labels("train"), folder / "answers.csv"
    yield "class folders", lab.retrain("team", model=model)

    pilot = lab.pilot("team", PILOT).table
    for name in pilot.columns[1:]:
        pilot[name] = [name in truth[Path(each).name] for each in pilot["file_name"]]
    pilot.to_csv(file, index=False)
    lab.import_answers("team", file)
    yield f"+ a pilot of {PILOT}", lab.retrain("team")

    asked = lab.review("team", per_class=PER_CLASS).for_annotators()
    lines = zip(asked["file_name"], asked["class"], strict=True)
    asked["present"] = [name in truth[Path(each).name] for each, name in lines]
    asked.to_csv(file, index=False)
    lab.import_answers("team", file)
    yield f"+ {PER_CLASS} answers a class", lab.retrain("team")


def measure(backbone: str, folder: Path) -> None:
    lab, test = Lab(), true_labels("val")
    photos = {path.name: path for path in (SAMPLE / "images").rglob("*.jpg")}
    sort_into_folders(lab, photos, folder)
    lab.extract_features("team", backbone, regions=True)
    for step, run in steps(lab, MODELS[backbone], folder):
        found = lab.predict("team", [photos[name] for name in test], run=run)
        truth = np.array([[c in test[file] for c in found.classes] for file in found.file_names])
        held = truth.any(axis=0)
        # Classes that no folder is named after still count as missed.
        unnamed = sum(map(len, test.values())) - truth.sum()
        said = np.append(found.predicted, np.zeros(unnamed, bool))
        cells = (
            f"`{MODELS[backbone]}`, `{backbone}`",
            step,
            f"{100 * average_precision_score(truth[:, held], found.scores[:, held]):.1f}",
            f"{f1_score(np.append(truth, np.ones(unnamed, bool)), said):.3f}",
            str(lab.quality("team", run=run).f1 or "none"),
            f"{(~found.predicted.any(axis=1)).mean():.1%}",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    require(SAMPLE)
    print("| Model | Labels | mAP | Micro-F1 | The pilot's estimate of it | No label |")
    print("| --- | --- | --: | --: | --- | --: |")
    for backbone in sys.argv[1:] or MODELS:
        with empty_workspace(), tempfile.TemporaryDirectory() as scratch:
            measure(backbone, Path(scratch))
