"""The extraction job. Shards are kept as they finish, so that it resumes where it stopped."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from spml_core.arrays import Floats, Ints, digest
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.photos import open_photo, read_photo
from spml_core.features.backbones import Backbone, backbone_identity, find_backbone
from spml_core.jobs.context import Context, Tick
from spml_core.jobs.pools import run_pieces
from spml_core.jobs.tasks import Task
from spml_core.studies.datasets.job import fetch_photographs
from spml_core.text import counted
from spml_core.workspace.features import FeatureSet, photo_stamps, put_features
from spml_core.workspace.files import load_arrays, save_arrays

SHARD = 64  # images


@dataclass(frozen=True)
class Shard:
    """Carries its photographs' bytes, so that a cluster needs no shared disk."""

    file: str
    rows: Ints
    photos: list[tuple[bytes, Floats, str]]  # content, declared size, name; none for the demo


class Extract(Task, frozen=True, kw_only=True):
    lane = "data"

    key: str
    name: str
    backbone: str
    resolution: int
    scheduler: str | None = None

    def run(self, context: Context) -> None:
        store = context.store
        if store.get(FeatureSet, self.key):
            return
        dataset, backbone = store.dataset, find_backbone(self.backbone)
        if dataset.preset:
            fetch_photographs(dataset.preset, context)
        identity = digest(backbone_identity(backbone), self.resolution)
        folder = store.folder / f"shards-{identity}"
        folder.mkdir(exist_ok=True)
        rows = np.sort(dataset.splits.rows)
        # Named by content: mending one photograph repeats only its own shard.
        shards = {
            folder / f"{digest(part, photo_stamps(dataset, part))}.npz": part
            for part in np.split(rows, range(SHARD, len(rows), SHARD))
        }
        todo = {file: part for file, part in shards.items() if not file.exists()}
        done = len(rows) - sum(map(len, todo.values()))
        context.say(f"Loading {backbone.name}")
        for file, features, warnings in run_pieces(
            extract_shard,
            partial(next, _read(dataset, todo), None),
            (backbone, self.resolution, dataset if dataset.synthetic else None),
            context=context,
            scheduler=self.scheduler,
        ):
            save_arrays(Path(file), {"features": features, "warnings": np.array(warnings, str)})
            done += len(features)
            context.report(done / len(rows), f"{done:,} of {counted(len(rows), 'image')}")

        width = load_arrays(next(iter(shards)))["features"].shape[1]
        by_image, notes = np.zeros((len(dataset), width), np.float32), []
        for path, part in shards.items():
            shard = load_arrays(path)
            by_image[part] = shard["features"]
            notes += shard["warnings"].tolist()
        record = FeatureSet(
            key=self.key,
            name=self.name,
            dimensions=width,
            backbone=backbone.name,
            resolution=self.resolution,
            source=backbone.source or "the built-in extractor",
            warnings=tuple(notes),
        )
        put_features(store, record, by_image)
        shutil.rmtree(folder, ignore_errors=True)


def extract_shard(
    shard: Shard, shared: tuple[Backbone, int, Dataset | None], tick: Tick
) -> tuple[str, Floats, list[str]]:
    """What a worker runs, here or on a cluster."""
    from spml_core.features.extract import extract, load_extractor

    backbone, resolution, demo = shared
    warnings: list[str] = []

    def image(index: int) -> Image.Image:
        tick(lambda: None)
        photo = open_photo(demo, shard.rows[index]) if demo else read_photo(*shard.photos[index])
        warnings.extend(photo.warnings)
        return photo.image

    openers = [partial(image, index) for index in range(len(shard.rows))]
    return shard.file, extract(load_extractor(backbone, resolution), openers), sorted(warnings)


def _read(dataset: Dataset, shards: dict[Path, Ints]) -> Iterator[Shard]:
    def content(row: int) -> tuple[bytes, Floats, str]:
        try:
            return Path(dataset.photos[row]).read_bytes(), dataset.sizes[row], dataset.photos[row]
        except OSError:
            open_photo(dataset, row)  # says what is wrong with it
            raise

    for file, rows in shards.items():
        yield Shard(str(file), rows, [] if dataset.synthetic else [content(row) for row in rows])
