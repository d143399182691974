"""An array in a stored file, read a few rows at a time."""

import os
import struct
from math import prod
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from spml_core.arrays import Array, Ints
from spml_core.workspace.files import reading


class StoredRows:
    """One array of an uncompressed .npz file. Mapping it would count all of it as memory in use."""

    def __init__(self, path: Path, name: str) -> None:
        self.path = path
        with reading(path), ZipFile(path) as archive, path.open("rb") as file:
            # A zip entry's header ends with the lengths of the two fields that follow it.
            file.seek(archive.getinfo(f"{name}.npy").header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
            npy.read_magic(file)
            self.shape, _, self.dtype = npy.read_array_header_1_0(file)
            self._start = file.tell()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, images: slice | Ints) -> Array:
        rows = np.arange(len(self))[images]
        found = np.empty((len(rows), *self.shape[1:]), self.dtype)
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)  # of consecutive rows
        with reading(self.path), self.path.open("rb") as file:
            for row, part in zip(rows[starts].tolist(), np.split(found, starts[1:]), strict=False):
                file.seek(self._start + row * prod(self.shape[1:]) * self.dtype.itemsize)
                file.readinto(part.data)
        return found

    def __reduce__(self) -> tuple[object, ...]:
        """A cluster has no shared disk, so it is sent the array."""
        return np.asarray, (self[:],)
