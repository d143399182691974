"""The extraction job. Shards are kept as they finish, so that it resumes where it stopped."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from spml_core.arrays import Array, Floats, Ints, digest
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.features.backbones import Backbone, backbone_identity, find_backbone
from spml_core.jobs.context import Context, Tick
from spml_core.jobs.pools import run_pieces
from spml_core.jobs.tasks import Task
from spml_core.pipeline.datasets.job import fetch_photographs
from spml_core.readers.photos import open_photo, read_photo
from spml_core.text import byte_size, counted
from spml_core.workspace.features import FeatureSet, photo_stamps, put_features
from spml_core.workspace.files import is_intact, load_arrays, save_arrays
from spml_core.workspace.fingerprints import take_fingerprints
from spml_core.workspace.region_sets import RegionSet, put_phrases, unread_phrases
from spml_core.workspace.rows import join_files
from spml_core.workspace.store import Store

SHARD = 64  # images


@dataclass(frozen=True)
class Shard:
    """Carries its photographs' bytes, so that a cluster needs no shared disk."""

    file: str
    rows: Ints
    photos: list[tuple[bytes, Floats, str]]  # content, declared size, name; none for the demo


class Extract(Task, frozen=True, kw_only=True, tag="extract"):
    """Makes whatever is missing of the pooled vectors, the regions and the phrases' vectors."""

    lane = "data"

    key: str
    name: str
    backbone: str
    resolution: int
    scheduler: str | None = None
    regions: bool = False
    phrases: tuple[str, ...] = ()

    def run(self, context: Context) -> None:
        store = context.store
        regions = self.regions and not store.usable(RegionSet, self.key, thorough=True)
        if regions or not store.usable(FeatureSet, self.key, thorough=True):
            self._read_photographs(find_backbone(self.backbone), regions, context)
        if phrases := unread_phrases(store, self.key, self.phrases):
            (vectors,) = run_pieces(
                read_phrases,
                partial(next, iter([phrases]), None),
                find_backbone(self.backbone),
                context=context,
                scheduler=self.scheduler,
                on_status=lambda status: context.report(*status),
            )
            put_phrases(store, self.key, phrases, vectors)

    def _read_photographs(self, backbone: Backbone, regions: bool, context: Context) -> None:
        store, dataset = context.store, context.store.dataset
        if dataset.preset:
            fetch_photographs(dataset.preset, context)
        identity = digest(backbone_identity(backbone), self.resolution)
        folder = store.folder / f"shards-{identity}{'-regions' * regions}"
        folder.mkdir(exist_ok=True)
        rows = np.sort(dataset.splits.rows)
        # Named by content: mending one photograph repeats only its own shard.
        shards = {
            folder / f"{digest(part, photo_stamps(dataset, part))}.npz": part
            for part in np.split(rows, range(SHARD, len(rows), SHARD))
        }
        todo = {file: part for file, part in shards.items() if not is_intact(file)}
        done = len(rows) - sum(map(len, todo.values()))
        if regions:  # the shards, and then the file that joins them
            _check_room(folder, backbone.region_bytes(2 * len(rows) - done))
        context.say(f"Loading {backbone.name}")
        for file, arrays in run_pieces(
            extract_shard,
            partial(next, _read(dataset, todo), None),
            (backbone, self.resolution, regions, dataset if dataset.synthetic else None),
            context=context,
            scheduler=self.scheduler,
            on_status=lambda download: context.say(download) if download else None,
        ):
            save_arrays(Path(file), arrays)
            done += len(arrays["features"])
            context.report(done / len(rows), f"{done:,} of {counted(len(rows), 'image')}")

        # Runs may rest on those that are stored.
        if not store.usable(FeatureSet, self.key, thorough=True):
            self._put_pooled(store, backbone, shards)
        if regions:
            count = load_arrays(next(iter(shards)), "regions")["regions"].shape[1]
            record = RegionSet(key=self.key, count=count)
            join_files(store.path(record), list(shards), ["rows", "regions", "clusters"])
            store.put(record)
        shutil.rmtree(folder, ignore_errors=True)

    def _put_pooled(self, store: Store, backbone: Backbone, shards: dict[Path, Ints]) -> None:
        width = load_arrays(next(iter(shards)), "features")["features"].shape[1]
        by_image, notes = np.zeros((len(store.dataset), width), np.float32), []
        for path, part in shards.items():
            shard = load_arrays(path, "features", "warnings")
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
        take_fingerprints(store, put_features(store, record, by_image).key)


def extract_shard(
    shard: Shard, shared: tuple[Backbone, int, bool, Dataset | None], tick: Tick
) -> tuple[str, dict[str, Array]]:
    """What a worker runs, here or on a cluster."""
    from spml_core.features.extract import extract, extract_regions, load_extractor

    backbone, resolution, regions, demo = shared
    warnings: list[str] = []

    def downloading(done: int, total: int) -> None:
        tick(lambda: f"Downloading {backbone.name}: {byte_size(done)} of {byte_size(total)}")

    def image(index: int) -> Image.Image:
        tick(lambda: "")
        photo = open_photo(demo, shard.rows[index]) if demo else read_photo(*shard.photos[index])
        warnings.extend(photo.warnings)
        return photo.image

    extractor = load_extractor(backbone, resolution, downloading)
    openers = [partial(image, index) for index in range(len(shard.rows))]
    arrays: dict[str, Array] = {"rows": shard.rows}
    if regions:
        arrays["features"], arrays["regions"], arrays["clusters"] = extract_regions(
            extractor, openers
        )
    else:
        arrays["features"] = extract(extractor, openers)
    return shard.file, arrays | {"warnings": np.array(sorted(warnings), str)}


def read_phrases(phrases: tuple[str, ...], backbone: Backbone, tick: Tick) -> Floats:
    from spml_core.features.phrases import embed_phrases

    vectors: list[Floats] = []
    for vector in embed_phrases(backbone, phrases):
        vectors.append(vector)
        tick(lambda: (len(vectors) / len(phrases), f"Reading {counted(len(phrases), 'name')}"))
    return np.stack(vectors)


def _check_room(folder: Path, needed: int) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UserError(
            f"Making the regions needs {byte_size(needed)} more in {folder.parent}, and "
            f"{byte_size(free)} is free. Free some space, or set SPML_HOME to another disk."
        )


def _read(dataset: Dataset, shards: dict[Path, Ints]) -> Iterator[Shard]:
    def content(row: int) -> tuple[bytes, Floats, str]:
        try:
            return Path(dataset.photos[row]).read_bytes(), dataset.sizes[row], dataset.photos[row]
        except OSError:
            open_photo(dataset, row)  # says what is wrong with it
            raise

    for file, rows in shards.items():
        yield Shard(str(file), rows, [] if dataset.synthetic else [content(row) for row in rows])
