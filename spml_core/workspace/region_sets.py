"""What is stored beside pooled features for the models that see regions and read names."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from spml_core.arrays import Floats, digest
from spml_core.errors import UserError
from spml_core.training.features import FeatureSplits
from spml_core.workspace.features import FeatureSet, load_features
from spml_core.workspace.rows import StoredRows
from spml_core.workspace.store import Address, Record, Store


class RegionSet(Record, frozen=True, kw_only=True):
    """It has its features' key. Arrays: the images' `rows`, and their `regions` and `clusters`."""

    kind, noun = "regions", "region set"

    count: int  # in each image

    def sources(self) -> Iterable[Address]:
        return [(FeatureSet.kind, self.key)]


class PhraseSet(Record, frozen=True, kw_only=True):
    """Class names or descriptions as the features' backbone reads them. Array: `vectors`."""

    kind = "phrases"

    features: str
    phrases: tuple[str, ...]

    def sources(self) -> Iterable[Address]:
        return [(FeatureSet.kind, self.features)]


def with_regions(store: Store, key: str, phrases: Sequence[str] = ()) -> FeatureSplits:
    """The features with their regions, and with a vector for each phrase."""
    features, splits = load_features(store, key).by_name(), store.dataset.splits.by_name()
    record = _require_regions(store, key)
    stored = store.arrays(record, "rows")["rows"]
    for split, rows in splits.items():
        regions = StoredRows(store.path(record), "regions", np.searchsorted(stored, rows))
        features[split] = replace(features[split], regions=regions)
    return FeatureSplits(**features, names=_vectors(store, key, phrases) if phrases else None)


def image_regions(store: Store, key: str, row: int) -> tuple[Floats, Floats, Floats]:
    """One image's pooled vector (1, D), regions (1, K, D) and clusters (rows, columns)."""
    record = _require_regions(store, key)
    for split, rows in store.dataset.splits.by_name().items():
        if len(place := np.flatnonzero(rows == row)):
            pooled = load_features(store, key).by_name()[split].pooled[place]
            place = np.searchsorted(store.arrays(record, "rows")["rows"], [row])
            regions, clusters = (StoredRows(store.path(record), n) for n in ("regions", "clusters"))
            return pooled.astype(np.float32), regions[place].astype(np.float32), clusters[place][0]
    raise UserError("This image belongs to no split, so it has no regions.")


def unread_phrases(store: Store, key: str, phrases: Iterable[str]) -> tuple[str, ...]:
    read = {phrase for record in _phrase_sets(store, key) for phrase in record.phrases}
    return tuple(phrase for phrase in dict.fromkeys(phrases) if phrase not in read)


def put_phrases(store: Store, key: str, phrases: tuple[str, ...], vectors: Floats) -> None:
    record = PhraseSet(key=digest(key, phrases), features=key, phrases=phrases)
    store.put(record, {"vectors": vectors})


def _vectors(store: Store, key: str, phrases: Sequence[str]) -> Floats:
    known: dict[str, Floats] = {}
    for record in _phrase_sets(store, key):
        known |= zip(record.phrases, store.arrays(record)["vectors"], strict=True)
    return np.stack([known[phrase] for phrase in phrases])


def _phrase_sets(store: Store, key: str) -> list[PhraseSet]:
    return [each for each in store.all(PhraseSet) if each.features == key and store.intact(each)]


def _require_regions(store: Store, key: str) -> RegionSet:
    if record := store.get(RegionSet, key):
        return record
    raise UserError(
        f"The regions of {store.require(FeatureSet, key).name} are not stored. Extract them again.",
        command="spml features --regions",
    )
