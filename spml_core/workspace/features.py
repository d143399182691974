"""Stored features."""

from pathlib import Path

from spml_core.arrays import Floats, Ints
from spml_core.datasets.dataset import Dataset
from spml_core.training.features import Features, FeatureSplits
from spml_core.workspace.rows import StoredRows
from spml_core.workspace.store import Record, Store


class FeatureSet(Record, frozen=True, kw_only=True):
    """Its arrays `train`, `val` and `test` hold a row for each image of that split."""

    kind = "features"
    noun = "feature set"
    name: str
    dimensions: int
    backbone: str | None = None  # None where the user imported them
    resolution: int | None = None
    source: str = ""  # the weights, or the imported files
    warnings: tuple[str, ...] = ()
    regions: int = 0  # in each image; `Lab.features` fills it in from their own record


def put_features(store: Store, record: FeatureSet, by_image: Floats) -> FeatureSet:
    """`by_image` has a row for each image of the dataset."""
    splits = store.dataset.splits.by_name()
    return store.put(record, {name: by_image[rows] for name, rows in splits.items()})


def load_features(store: Store, key: str) -> FeatureSplits:
    """Nothing is read until a model asks for it."""
    path = store.path(store.require(FeatureSet, key))
    train, val, test = (Features(StoredRows(path, split)) for split in ("train", "val", "test"))
    return FeatureSplits(train, val, test)


def photo_stamps(dataset: Dataset, rows: Ints) -> list[tuple[int, int] | None]:
    """Each photograph's size and time of change, which tell an edited one; None if it is gone."""

    def stamp(path: str) -> tuple[int, int] | None:
        try:
            status = Path(path).stat() if path else None
        except OSError:
            return None
        return status and (status.st_size, int(status.st_mtime))

    return [stamp(dataset.photos[row]) for row in rows]
