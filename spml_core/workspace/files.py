"""Files of arrays. They never hold pickles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from spml_core.arrays import Array
from spml_core.errors import UserError
from spml_core.writing import write_whole

QUICK_CHECK_BYTES = 2**28  # read in a fraction of a second


class Damaged(UserError):
    """A file in a dataset's folder cannot be read."""

    path: Path


def _damaged(path: Path) -> Damaged:
    fact = f"The workspace's file {path} is missing or damaged."
    if path.name.startswith("dataset-"):
        error = Damaged(f"{fact} Add the dataset again under its name: its results are kept.")
    else:
        error = Damaged(
            f"{fact} Check files, on the Datasets page, makes it again.",
            command="or `spml repair NAME`",
        )
    error.path = path
    return error


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with write_whole(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path, *names: str) -> dict[str, Array]:
    """The named arrays of a file, or all of them."""
    with reading(path), path.open("rb") as raw, np.load(raw, allow_pickle=False) as file:
        return {name: file[name] for name in names or file.files}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # a garbled byte can raise nearly anything in zipfile and NumPy
        raise _damaged(path) from error


def is_intact(path: Path, thorough: bool = False) -> bool:
    """Whether it is there and whole. A large file's checksums are only read if `thorough`."""
    try:
        with reading(path):
            status = path.stat()
            checked = thorough or status.st_size <= QUICK_CHECK_BYTES
            return _is_intact(path, (status.st_ino, status.st_size, status.st_mtime_ns), checked)
    except Damaged:
        return False


def check_intact(path: Path, *, thorough: bool = False) -> None:
    if not is_intact(path, thorough=thorough):
        raise _damaged(path)


@lru_cache(maxsize=100_000)
def _is_intact(path: Path, stamp: tuple[int, ...], checksums: bool) -> bool:
    with ZipFile(path) as archive:
        return bool(archive.namelist()) and not (checksums and archive.testzip())
