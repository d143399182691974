"""Files that appear whole or not at all, and never hold pickles."""

import errno
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

import numpy as np

from spml_core.arrays import Array
from spml_core.errors import UserError


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """Write under a temporary name, and rename once all of it is on disk."""
    partial = path.parent / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"The disk that holds {path.parent} is full. Free some space and try again."
            ) from error
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with write_whole(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path, *names: str) -> dict[str, Array]:
    """The named arrays of a file, or all of them."""
    try:
        with np.load(path, allow_pickle=False) as file:
            return {name: file[name] for name in names or file.files}
    except (OSError, BadZipFile, EOFError, ValueError) as error:
        raise UserError(
            f"The workspace's file {path} is missing or damaged. Restore it from a backup, "
            "or remove the dataset and add it again."
        ) from error
