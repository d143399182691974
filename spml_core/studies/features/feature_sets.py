"""Finding, extracting and importing features."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from spml_core.arrays import digest
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.parsing.loader import exists
from spml_core.errors import UserError, look_up
from spml_core.features.backbones import (
    BACKBONES,
    backbone_identity,
    choose_resolution,
    find_backbone,
)
from spml_core.features.imported import RowOrder, read_features
from spml_core.jobs.queue import Job, Queue
from spml_core.studies.datasets.downloads import download_note
from spml_core.studies.features.job import Extract
from spml_core.text import counted, duration
from spml_core.workspace.features import FeatureSet, photo_stamps, put_features
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace, check_name


@dataclass(frozen=True)
class FeaturePlan:
    """Features that are stored, or the extraction that will make them."""

    key: str
    name: str
    dimensions: int
    extraction: Extract | None = None
    seconds: float = 0
    download: str = ""  # a sentence on the photographs that have to be fetched first

    def describe(self) -> str:
        estimate = f"About {duration(self.seconds)} on two cores. {self.download}"
        return estimate.strip() if self.extraction else ""

    def queue(self, queue: Queue) -> Job | None:
        if self.extraction is None:
            return None
        return queue.submit(self.extraction, f"Extract {self.name} features")


def stored_features(store: Store) -> dict[str, FeatureSet]:
    """Newest first. Of several with one name, the older ones have their key added to it."""
    named: dict[str, FeatureSet] = {}
    for record in reversed(store.all(FeatureSet)):
        named[f"{record.name}@{record.key[:6]}" if record.name in named else record.name] = record
    return named


def default_backbone(dataset: Dataset) -> str:
    return "builtin" if dataset.synthetic else "dinov2-small"


def feature_choices(store: Store) -> list[str]:
    """What `plan_features` takes: the stored features, then the presets not yet extracted."""
    stored = stored_features(store)
    done = {record.backbone for record in stored.values()}
    presets = dict.fromkeys([default_backbone(store.dataset), *BACKBONES])
    return [*stored, *(name for name in presets if name not in done and name not in stored)]


def plan_features(store: Store, name: str | None, scheduler: str | None = None) -> FeaturePlan:
    """By their own name or their backbone's; by default the newest. Extracted if there are none."""
    stored = stored_features(store)
    matches = [record for record in stored.values() if not name or name == record.backbone]
    if record := stored.get(name or "") or next(iter(matches), None):
        return FeaturePlan(record.key, record.name, record.dimensions)
    if name and "/" not in name and not exists(Path(name)):
        look_up("features", name, dict.fromkeys(feature_choices(store)))
    return plan_extraction(store, name, None, scheduler)


def plan_extraction(
    store: Store,
    backbone_name: str | None,
    resolution: int | None = None,
    scheduler: str | None = None,
) -> FeaturePlan:
    dataset = store.dataset
    backbone = find_backbone(backbone_name or default_backbone(dataset))
    resolution = choose_resolution(backbone, resolution)
    key = digest(store.key, backbone_identity(backbone), resolution, _photographs(store))
    if record := store.get(FeatureSet, key):
        return FeaturePlan(key, record.name, record.dimensions)
    name = f"{Path(backbone.name).name}-{resolution}"
    task = Extract(
        dataset=store.name,
        store=store.id,
        key=key,
        name=name,
        backbone=backbone.name,
        resolution=resolution,
        scheduler=scheduler,
    )
    seconds = backbone.seconds(len(dataset.splits.rows), resolution)
    download = download_note(Workspace(store.database.path.parent), dataset)
    return FeaturePlan(key, name, backbone.dimensions, task, seconds, download)


def import_features(
    store: Store, paths: Sequence[Path], row_order: RowOrder, name: str | None = None
) -> FeatureSet:
    """One .npy file for each of the dataset's annotation files."""
    by_image = read_features(store.dataset, paths, row_order)
    if name:
        check_name(name)
    stem = paths[0].stem.removeprefix("train_").removesuffix("_train")
    record = FeatureSet(
        key=digest(store.key, by_image),
        name=name or stem.replace(",", "-"),
        dimensions=by_image.shape[1],
        source=", ".join(path.name for path in paths),
    )
    return put_features(store, record, by_image)


def _photographs(store: Store) -> object:
    """What identifies the pixels. Refuses at once, not hours later, where some are missing."""
    dataset, rows = store.dataset, store.dataset.splits.rows
    if not len(rows):
        raise UserError(f"{store.name!r} has no labelled image to extract features from.")
    if dataset.synthetic or dataset.preset:
        return dataset.preset  # drawn from the boxes, or checked against the official hash
    stamps = photo_stamps(dataset, rows)
    if missing := [row for row, stamp in zip(rows, stamps, strict=True) if stamp is None]:
        raise UserError(
            f"Features need the photographs, and {len(missing):,} of "
            f"{counted(len(rows), 'photograph')} cannot be found, such as "
            f"{dataset.file_names[missing[0]]}. Give the dataset its image folder, "
            "or import .npy features.",
            command="--images",
        )
    return stamps
