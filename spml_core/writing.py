"""Where files go, and writing them whole or not at all."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from spml_core.errors import UserError


def full_path(path: str | Path) -> Path:
    """With `~` and links resolved. Unlike pathlib's methods, these never raise."""
    return Path(os.path.realpath(os.path.expanduser(path)))  # noqa: PTH111


@contextmanager
def write_whole(path: Path, *, scratch: str = "", sync: bool = True) -> Iterator[BinaryIO]:
    """Write under a temporary name, and rename once all of it is on disk.

    A fixed `scratch` name reuses what a crash left. What is checked on use needs no `sync`.
    """
    partial = path.parent / f".{scratch or uuid.uuid4().hex}.partial"
    try:
        with disk_errors(path):
            with partial.open("wb") as file:
                yield file
                if sync:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


@contextmanager
def disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(
                f"The disk that holds {path} is full. Free some space and try again."
            ) from error
        raise UserError(f"Cannot write {path}: {error.strerror or error}.") from error
