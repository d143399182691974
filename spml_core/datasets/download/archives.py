"""Fetch a preset's archives into a folder, which ends up laid out as COCO unzips.

`NAME.zip` in that folder was put there by hand, and is only read. `NAME.zip.download` is ours,
and is deleted once it is unpacked. Several presets can share a folder.
"""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from zipfile import ZipFile

from filelock import FileLock

from spml_core.datasets.download.presets import Archive
from spml_core.datasets.download.transfer import TransferError, check_mirror, download
from spml_core.errors import UserError
from spml_core.text import byte_size
from spml_core.writing import disk_errors, write_whole

Progress = Callable[[int, int, str], None]  # bytes done, bytes in all, message; may raise
Report = Callable[[str, int], None]  # a verb, and the bytes of one archive that are done


def fetch(
    archives: Sequence[Archive], folder: Path, mirror: str, progress: Progress = lambda *_: None
) -> None:
    """Download, check and unpack those that are not unpacked yet."""

    def report(index: int, verb: str, done: int) -> None:
        sizes = [archive.size for archive in waiting]
        progress(sum(sizes[:index]) + done, sum(sizes), f"{verb} {waiting[index].name}")

    mirror = check_mirror(mirror)
    with disk_errors(folder), FileLock(folder / ".lock"):
        _check_room(waiting := pending(archives, folder), folder)
        for index, archive in enumerate(waiting):
            try:
                path = _obtain(archive, folder, mirror, partial(report, index))
            except TransferError as error:
                absent = [mirror + each.path for each in waiting if bytes_needed([each], folder)]
                raise UserError(
                    f"Cannot download {archive.name}: {error}. Try again to go on from where it "
                    f"stopped, or set another mirror, or download {' and '.join(absent)} by hand "
                    f"into {folder}, without unpacking."
                ) from error
            _unpack(archive, path, folder, partial(report, index))
            _download_path(archive, folder).unlink(missing_ok=True)


def pending(archives: Sequence[Archive], folder: Path) -> list[Archive]:
    return [each for each in archives if not all((folder / name).is_file() for name in each.proofs)]


def bytes_needed(archives: Sequence[Archive], folder: Path) -> int:
    """How much is still to be downloaded."""
    absent = [each for each in pending(archives, folder) if not (folder / each.name).is_file()]
    return sum(max(each.size - _size(_download_path(each, folder)), 0) for each in absent)


def _obtain(archive: Archive, folder: Path, mirror: str, report: Report) -> Path:
    """The path of the whole archive, with its hash checked."""
    by_hand = (folder / archive.name).is_file()
    path = folder / archive.name if by_hand else _download_path(archive, folder)
    if not by_hand:
        download(mirror + archive.path, path, archive.size, partial(report, "Downloading"))
    report("Checking", archive.size)
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() == archive.sha256:
            return path
    if by_hand:
        raise UserError(
            f"{path} is incomplete or not the official archive ({archive.size:,} bytes, "
            f"SHA-256 {archive.sha256}). Replace it, or delete it to have it downloaded."
        )
    path.unlink()
    raise UserError(
        f"{archive.name} from {mirror} does not have the official SHA-256 hash, so it was "
        "deleted. Try again, or set another mirror."
    )


def _unpack(archive: Archive, path: Path, folder: Path, report: Report) -> None:
    """Only names that we expect are unpacked, each whole or not at all."""
    with ZipFile(path) as packed:
        members = list(filter(archive.holds, packed.namelist()))
        for done, name in enumerate(members, start=1):
            (folder / name).parent.mkdir(exist_ok=True)
            with write_whole(folder / name, scratch="unpacking", sync=False) as file:
                shutil.copyfileobj(packed.open(name), file)
            report("Unpacking", archive.size * done // len(members))
    if archive.has_photographs:
        (folder / archive.proofs[0]).touch()


def _check_room(archives: Sequence[Archive], folder: Path) -> None:
    """The disk is fullest when an archive is unpacked and not yet deleted."""
    used = needed = 0.0
    for archive in archives:
        growth = 1.05 if archive.has_photographs else 4.0  # the most, when it is unpacked
        used += max(growth * archive.size - sum(map(_size, folder.glob(f"{archive.subset}/*"))), 0)
        needed = max(needed, used + bytes_needed([archive], folder))
        used -= _size(_download_path(archive, folder))
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"COCO needs {byte_size(needed)} to download and unpack, and the disk that "
            f"holds {folder} has {byte_size(free)} free. Free some space, or set SPML_HOME to "
            "a folder on a larger disk."
        )


def _download_path(archive: Archive, folder: Path) -> Path:
    return folder / f"{archive.name}.download"


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0
