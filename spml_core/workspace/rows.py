"""An array in a stored file, read and written a few rows at a time."""

import os
import struct
from collections.abc import Sequence
from math import prod
from pathlib import Path
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from spml_core.arrays import Array, Ints
from spml_core.workspace.files import check_intact, load_arrays, reading
from spml_core.writing import write_whole


class StoredRows:
    """One array of an uncompressed .npz file, or `only` some of its rows, in that order.

    Mapping the file would count all of it as memory in use.
    """

    def __init__(self, path: Path, name: str, only: Ints | None = None) -> None:
        self.path = path
        check_intact(path)  # since rows are read past the zip's own checksum
        with reading(path), ZipFile(path) as archive, path.open("rb") as file:
            # A zip entry's header ends with the lengths of the two fields that follow it.
            file.seek(archive.getinfo(f"{name}.npy").header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
            npy.read_magic(file)
            shape, _, self.dtype = npy.read_array_header_1_0(file)
            self._start = file.tell()
        self._rows = np.arange(shape[0]) if only is None else only
        self.shape = (len(self._rows), *shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, images: slice | Ints) -> Array:
        rows = self._rows[images]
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


def join_files(path: Path, parts: Sequence[Path], names: Sequence[str]) -> None:
    """Write an .npz file in which each named array has the rows of that array in all the parts."""
    with write_whole(path, scratch=path.stem) as file, ZipFile(file, "w") as archive:
        for name in names:
            arrays = [StoredRows(part, name) for part in parts]
            shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
            header = {"descr": arrays[0].dtype.str, "fortran_order": False, "shape": shape}
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                npy.write_array_header_1_0(entry, header)
                for part in parts:
                    entry.write(load_arrays(part, name)[name].tobytes())
