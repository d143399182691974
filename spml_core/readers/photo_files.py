"""Identifying photographs by their content, without reading an unchanged file twice."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from spml_core.datasets.dataset import Dataset, PhotoFiles

Stamp = tuple[int, int, int]
MISSING: Stamp = (-1, -1, -1)


class Survey:
    """Remembers the content of each file that it has read, for as long as the file is unchanged.

    `earlier` is a dataset whose files were read before, such as the version that is being updated.
    """

    def __init__(self, earlier: Dataset | None = None) -> None:
        self._known: dict[str, tuple[Stamp, int]] = {}
        if earlier is not None and earlier.files is not None:
            stamps = map(tuple, earlier.files.stamps.tolist())
            facts = zip(stamps, earlier.files.contents.tolist(), strict=True)
            self._known.update(zip(earlier.photos, facts, strict=True))

    def files(self, paths: Sequence[str]) -> PhotoFiles:
        """Return the stamp and the content hash of each file. An empty path is a missing file."""
        stamps = list(map(file_stamp, paths))
        changed = {
            path: stamp
            for path, stamp in zip(paths, stamps, strict=True)
            if self._known.get(path, (None,))[0] != stamp
        }
        with ThreadPoolExecutor(4) as pool:
            batches = np.array_split(np.array(list(changed), object), len(changed) // 256 + 1)
            for found in pool.map(lambda batch: {p: file_content(p) for p in batch}, batches):
                self._known |= {path: (changed[path], each) for path, each in found.items()}
        contents = np.array([self._known[path][1] for path in paths], np.uint64)
        return PhotoFiles(contents, np.array(stamps, np.int64).reshape(-1, 3))


def file_stamp(path: str) -> Stamp:
    """A file's size and times. Any edit changes one of them, on every operating system."""
    try:
        status = os.stat(path)  # noqa: PTH116 (pathlib would double the time of an update)
    except (OSError, ValueError):
        return MISSING
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def file_content(path: str) -> int:
    """The first 64 bits of a file's SHA-256 hash, or 0 if the file cannot be read."""
    if not os.path.isfile(path):  # noqa: PTH113 (opening a pipe would wait for ever)
        return 0
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])
    except OSError:
        return 0
