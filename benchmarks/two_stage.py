"""The time and memory of one run of `regions-names`, on generated regions of `siglip-base`'s size.

Early stopping depends on the data, so the time of an epoch is given too. The regions of the larger
run take 12 GB of temporary disk while they are made.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.common import COCO, Row, empty_workspace, print_rows, require, spml
from spml_core.datasets.dataset import Dataset, Splits
from spml_core.readers.reading import read_dataset
from spml_core.workspace.feature_cache import relative_names
from spml_core.workspace.features import FeatureSet, RegionSet, put_features, put_phrases
from spml_core.workspace.files import save_arrays
from spml_core.workspace.runs import Run
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

REGIONS, WIDTH, KEY = 32, 768, "generated"
SAMPLE_SPLITS = 4045, 1011, 1496


def add(dataset: Dataset) -> Store:
    """Noise, plus a class's direction in one region for each class that is present."""
    store, random = Workspace().add("big", dataset), np.random.default_rng(0)
    directions, other = random.standard_normal((2, len(dataset.classes), WIDTH), np.float32)
    pooled, parts = np.zeros((len(dataset), WIDTH), np.float32), []
    rows, sizes = np.sort(dataset.splits.rows), []
    for part in np.array_split(rows, len(rows) // 1000):
        regions = 12**0.5 * (random.random((len(part), REGIONS, WIDTH), np.float32) - 0.5)
        image, label = np.nonzero(dataset.labels.present[part])
        strength = random.uniform(0.1, 0.8, (len(image), 1))
        regions[image, random.integers(REGIONS, size=len(image))] += strength * directions[label]
        pooled[part] = regions.mean(axis=1)
        parts.append(store.folder / f"part-{part[0]}.npz")
        save_arrays(parts[-1], {"regions": regions.astype(np.float16)})
        sizes.append(len(part))
    put_features(store, FeatureSet(key=KEY, name=KEY, dimensions=WIDTH), pooled)
    record = RegionSet(key=KEY, count=REGIONS, packs=relative_names(store.database.home, parts))
    places = np.concatenate(list(map(np.arange, sizes)))
    store.put(
        record, {"rows": rows, "sources": np.arange(len(parts)).repeat(sizes), "places": places}
    )
    put_phrases(store, KEY, dataset.classes, directions + other)
    return store


def rows() -> Iterator[Row]:
    coco = read_dataset(
        COCO / "instances_train2014.json.gz", test=COCO / "instances_val2014.json.gz"
    )
    splits = zip(coco.splits.by_name().values(), SAMPLE_SPLITS, strict=True)
    small = replace(coco, splits=Splits(*(rows[:count] for rows, count in splits)))
    for dataset in (small, coco):
        with empty_workspace():
            store = add(dataset)
            one = "--model=regions-names", "--loss=an", "--bias=size", "--seeds=0", "--foreground"
            done = spml("train", "big", *one)
            (run,) = done.result
            epochs = store.arrays(store.require(Run, run["key"]), "losses")["losses"].size
            yield (
                f"{len(dataset.splits.train):,} training images (mAP {run['test_map']:.0f})",
                f"{done.seconds:.0f} s for {epochs} epochs, {done.peak_gb:.1f} GB",
            )


if __name__ == "__main__":
    require(COCO)
    print_rows(rows())
