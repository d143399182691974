"""What the photographs were when features were extracted from them, so that an edit is noticed."""

import time
import zlib
from functools import lru_cache
from pathlib import Path

import numpy as np

from spml_core.arrays import Ints
from spml_core.workspace.features import FeatureSet, photo_stamps
from spml_core.workspace.store import Address, Record, Store

# Looking at the photographs takes time, so an answer stands for a second for each so many of them.
PHOTOGRAPHS_A_SECOND = 5000


class Fingerprints(Record, frozen=True, kw_only=True):
    """Under its features' key. Arrays, in split order: `checksums` as they were then, and from
    the last look `stamps` and `edited`. Copying changes a stamp, and only an edit the checksum."""

    kind = "fingerprints"

    def sources(self) -> list[Address]:
        return [(FeatureSet.kind, self.key)]


def take_fingerprints(store: Store, features: str) -> None:
    if store.dataset.synthetic or store.dataset.preset:
        return  # drawn from the boxes, or checked against the official hash
    rows = store.dataset.splits.rows
    arrays = {"stamps": _stamps(store), "checksums": _checksums(store, rows)}
    store.put(Fingerprints(key=features), arrays | {"edited": np.zeros(len(rows), bool)})


def edited_photographs(store: Store, features: str) -> list[str] | None:
    """Their names, or None if no fingerprints were taken. One that is gone is not edited."""
    record = store.usable(Fingerprints, features)
    period = time.monotonic() * PHOTOGRAPHS_A_SECOND // len(store.dataset)
    return _edited(store, record, period) if record else None


@lru_cache(maxsize=16)
def _edited(store: Store, record: Fingerprints, period: float) -> list[str]:
    rows, stamps, arrays = store.dataset.splits.rows, _stamps(store), store.arrays(record)
    changed = (stamps != arrays["stamps"]).any(axis=1) & (stamps[:, 0] >= 0)
    if changed.any():
        arrays["stamps"][changed] = stamps[changed]
        arrays["edited"][changed] = _checksums(store, rows[changed]) != arrays["checksums"][changed]
        store.cache(record, arrays)
    return [store.dataset.file_names[row] for row in rows[arrays["edited"]]]


def _stamps(store: Store) -> Ints:
    stamps = photo_stamps(store.dataset, store.dataset.splits.rows)
    return np.array([stamp or (-1, -1) for stamp in stamps], np.int64)


def _checksums(store: Store, rows: Ints) -> Ints:
    def checksum(path: str) -> int:
        try:
            return zlib.crc32(Path(path).read_bytes())
        except OSError:
            return -1

    return np.array([checksum(store.dataset.photos[row]) for row in rows], np.int64)
