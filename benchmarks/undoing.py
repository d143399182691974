"""Do regions and names undo a bias? On the COCO sample, and on VOC photographs that shaped nothing.

Extraction takes about an hour on two cores. `python -m benchmarks.undoing FOLDER` keeps the
workspace there, and goes on where it stopped.
"""

import sys
import tempfile
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.common import DATA, SAMPLE, require
from spml_core import Lab
from spml_core.features.backbones import BACKBONES
from spml_core.features.extract import extract_regions, load_extractor
from spml_core.metrics import mean_average_precision
from spml_core.pipeline.runs.explanations import heat_maps
from spml_core.readers.photos import open_photo
from spml_core.readers.reading import read_dataset
from spml_core.training.features import Features
from spml_core.training.models import MODELS
from spml_core.workspace.runs import Run, run_weights
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

NAME = "coco"
BIASES = ["uniform", "size", "fitted", "location", "semantic"]
MODELS_OF = {
    "siglip-base": ["linear", "regions", "regions-names", "names"],
    "dinov2-small": ["linear", "regions"],
}
VOC_IN_COCO = {"aeroplane": "airplane", "diningtable": "dining table", "motorbike": "motorcycle"}
VOC_IN_COCO |= {"pottedplant": "potted plant", "sofa": "couch", "tvmonitor": "tv"}


def add_sample(lab: Lab) -> None:
    files = SAMPLE / "annotations"
    sides = {"captions": files / "captions.json", "frequencies": files / "frequencies.csv"}
    lab.add(NAME, files / "instances_train.json", test=files / "instances_val.json", **sides)


def train(lab: Lab, backbone: str, biases: list[str]) -> pd.DataFrame:
    settings = {"features": backbone, "models": MODELS_OF[backbone], "losses": "an"}
    full = lab.train(NAME, biases="full", seeds=0, **settings)
    return pd.concat([lab.train(NAME, biases=biases, **settings), full])


def show(title: str, runs: pd.DataFrame, values: str = "test_map") -> None:
    def cell(seeds: pd.Series) -> str:
        return f"{seeds.mean():.1f}" + f" ± {seeds.std():.1f}" * (len(seeds) > 1)

    text = runs.groupby(["model", "bias"], sort=False)[values].agg(cell)
    print(f"\n{title}\n{text.unstack(sort=False).to_string()}", flush=True)


def weakened(lab: Lab, store: Store) -> None:
    one = {"features": "siglip-base", "losses": "an", "biases": "size", "seeds": 0}
    order = np.random.default_rng(0).permutation(store.dataset.classes).tolist()
    variants = {"regions": {"models": "regions"}, "regions-names": {}}
    for count in (20, len(order)):
        swapped = dict(zip(order[:count], order[1:count] + order[:1], strict=True))
        variants[f"{count} names shuffled"] = {"names": swapped}
    variants["no full labels"] = {"validation": "single"}
    print("\nUnder size, seed 0: test mAP, and the names trusted")
    for title, settings in variants.items():
        run = lab.train(NAME, **one | {"models": "regions-names"} | settings).iloc[0]
        trusted = sum(store.require(Run, run["key"]).findings.get("trusted", []))
        print(f"{title}: {run['test_map']:.1f}, {trusted}", flush=True)


def pointing(store: Store, run: Run) -> None:
    """For each class of each test image: how much of the hottest region is in a true box?"""
    dataset, found = store.dataset, []
    for row in dataset.splits.test:
        heat, own = heat_maps(store, run, row), dataset.boxes.image == row
        for label in np.unique(dataset.boxes.label[own]):
            boxes = dataset.boxes.xywh[own & (dataset.boxes.label == label)]
            corner, size = np.split(boxes / np.tile(dataset.sizes[row], 2), 2, axis=1)
            patches = (np.argwhere(heat[label] == heat[label].max()) + 0.5) / heat.shape[1:]
            points = np.vstack([patches[:, ::-1], (0.5, 0.5)])[:, None]
            inside = ((points >= corner) & (points <= corner + size)).all(axis=2).any(axis=1)
            found.append((size.prod(axis=1).sum() < 0.02, inside[:-1].mean(), inside[-1]))
    table = pd.DataFrame(found, columns=["small", "best region", "image centre"])
    shares = {"all": table.mean(), "boxes under 2%": table[table["small"]].mean()}
    print(f"\nInside a true box\n{pd.DataFrame(shares).drop('small').round(2).to_string()}")


def on_voc(store: Store, runs: pd.DataFrame) -> None:
    voc = read_dataset(DATA / "voc-sample")
    photos = [partial(lambda row: open_photo(voc, row).image, row) for row in range(len(voc))]
    seen = extract_regions(load_extractor(BACKBONES["siglip-base"]), photos)
    columns = [store.dataset.classes.index(VOC_IN_COCO.get(name, name)) for name in voc.classes]

    def voc_map(key: str) -> float:
        run = store.require(Run, key)
        model, features = MODELS[run.spec.method.model], Features(seen.pooled, seen.regions)
        scores = model.score(run_weights(store, run), features)[:, columns]
        return float(mean_average_precision(voc.labels, scores))

    title = f"mAP of those runs on {len(voc)} VOC photographs, {len(columns)} classes"
    show(title, runs.assign(voc_map=runs["key"].map(voc_map)), "voc_map")


def main(home: str) -> None:
    lab = Lab(home)
    if NAME not in Workspace(home).stores():
        add_sample(lab)
    runs, store = train(lab, "siglip-base", BIASES), Workspace(home).stores()[NAME]
    show("Test mAP on siglip-base", runs)
    weakened(lab, store)
    size = runs.query("model == 'regions-names' and bias == 'size'")
    pointing(store, store.require(Run, size["key"].iloc[0]))
    on_voc(store, runs)
    show("Test mAP on dinov2-small", train(lab, "dinov2-small", BIASES[:3]))


if __name__ == "__main__":
    require(SAMPLE)
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if sys.argv[1:] else scratch)
