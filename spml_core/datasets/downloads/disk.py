"""Checking and unpacking archives, in steps that can be stopped and taken up again."""

import errno
import hashlib
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from zipfile import ZipFile, ZipInfo

from spml_core.errors import UserError

_BLOCK = 4 * 1024 * 1024


def sha256(path: Path, report: Callable[[float], None]) -> str:
    sha, size = hashlib.sha256(), path.stat().st_size
    with path.open("rb") as file:
        for block in _blocks(file):
            sha.update(block)
            report(file.tell() / size)
    return sha.hexdigest()


def unpack(
    path: Path, folder: Path, wanted: Callable[[str], bool], report: Callable[[float], None]
) -> None:
    """Write the wanted members as plain files, except those that are already there intact."""
    with ZipFile(path) as archive:
        members = [member for member in archive.infolist() if wanted(member.filename)]
        total, done = sum(member.file_size for member in members) or 1, 0

        def read(member: ZipInfo, before: int) -> Iterator[bytes]:
            with archive.open(member) as source:
                for block in _blocks(source):
                    yield block
                    report((before + source.tell()) / total)

        for member in members:
            if not _is_intact(folder / member.filename, member):
                save(folder / member.filename, read(member, done), scratch="unpacking")
            done += member.file_size
            report(done / total)


def save(path: Path, blocks: Iterable[bytes], scratch: str | None = None) -> None:
    """The file appears whole or not at all. A fixed `scratch` name reuses what a crash left."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{scratch or uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.writelines(blocks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space" if full else "Check that folder"
        raise UserError(
            f"Cannot write to {folder} ({error.strerror or error}). "
            f"{remedy} and try again: what has been downloaded is kept."
        ) from error


def _is_intact(path: Path, member: ZipInfo) -> bool:
    if not path.is_file() or path.stat().st_size != member.file_size:
        return False
    checksum = 0
    with path.open("rb") as file:
        for block in _blocks(file):
            checksum = zlib.crc32(block, checksum)
    return checksum == member.CRC


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_BLOCK), b"")
