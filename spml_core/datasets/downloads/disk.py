"""Checking and unpacking archives, in steps that can be stopped and taken up again."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO
from zipfile import ZipFile, ZipInfo

from spml_core.writing import write_whole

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
                (folder / member.filename).parent.mkdir(parents=True, exist_ok=True)
                with write_whole(folder / member.filename, scratch="unpacking", sync=False) as file:
                    file.writelines(read(member, done))
            done += member.file_size
            report(done / total)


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
