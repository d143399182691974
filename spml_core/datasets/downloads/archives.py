"""Fetch a preset's archives into a folder, which ends up laid out as COCO unzips.

`NAME.zip` in that folder was put there by hand, and is only read. `NAME.zip.download` is ours,
and is deleted once it is unpacked. Several presets can share a folder.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from spml_core.datasets.downloads.disk import sha256, unpack
from spml_core.datasets.downloads.presets import OFFICIAL_MIRROR, PHOTO_NAME, Archive, Preset
from spml_core.datasets.downloads.transfer import TransferError, check_mirror, download
from spml_core.errors import UserError
from spml_core.writing import disk_errors

Progress = Callable[[int, int, str], None]  # bytes done, bytes in all, message; may raise
Stages = Callable[[str], Callable[[float], None]]  # from a verb to what takes the share done

# The most that an archive grows when it is unpacked.
_ANNOTATION_GROWTH, _IMAGE_GROWTH = 4.0, 1.05
_COMPLETE = ".complete"


def _silent(done: int, total: int, message: str) -> None:
    pass


def fetch_annotations(
    preset: Preset, folder: Path, mirror: str = OFFICIAL_MIRROR, progress: Progress = _silent
) -> None:
    """Boxes and captions: enough to browse and to draw label sets."""
    _fetch(preset, [preset.annotations], folder, mirror, progress)


def fetch_images(
    preset: Preset, folder: Path, mirror: str = OFFICIAL_MIRROR, progress: Progress = _silent
) -> None:
    _fetch(preset, preset.images, folder, mirror, progress)


def images_complete(preset: Preset, folder: Path) -> bool:
    return not _pending(preset, preset.images, folder)


def bytes_needed(preset: Preset, folder: Path, annotations_only: bool = False) -> int:
    """How much is still to be downloaded."""
    archives = [preset.annotations, *(() if annotations_only else preset.images)]
    return sum(_to_download(archive, folder) for archive in _pending(preset, archives, folder))


def _fetch(
    preset: Preset, archives: Sequence[Archive], folder: Path, mirror: str, progress: Progress
) -> None:
    if not _pending(preset, archives, folder):
        return
    mirror = check_mirror(mirror)
    with disk_errors(folder), _alone_in(folder, progress):
        pending = _pending(preset, archives, folder)
        _check_room(preset, pending, folder)
        for index, archive in enumerate(pending):
            stage = _stages(pending, index, progress)
            try:
                path = _obtain(archive, folder, mirror, stage)
            except TransferError as error:
                absent = [each for each in pending[index:] if not (folder / each.name).is_file()]
                raise UserError(
                    f"Cannot download {archive.name}: {error}. Try again to go on from where it "
                    "stopped, or set another mirror, or download "
                    f"{' and '.join(mirror + each.path for each in absent)} by hand into {folder}, "
                    "without unpacking."
                ) from error
            _unpack(preset, archive, path, folder, stage("Unpacking"))
            _download_path(archive, folder).unlink(missing_ok=True)


def _stages(archives: Sequence[Archive], index: int, progress: Progress) -> Stages:
    """Each stage counts through its own archive's bytes, after those of the archives before."""
    sizes, name = [archive.size for archive in archives], archives[index].name
    before, total = sum(sizes[:index]), sum(sizes)

    def stage(verb: str) -> Callable[[float], None]:
        return lambda share: progress(before + round(share * sizes[index]), total, f"{verb} {name}")

    return stage


def _obtain(archive: Archive, folder: Path, mirror: str, stage: Stages) -> Path:
    """The path of the whole archive, with its hash checked."""
    by_hand = folder / archive.name
    if by_hand.is_file():
        if _size(by_hand) != archive.size or sha256(by_hand, stage("Checking")) != archive.sha256:
            raise UserError(
                f"{by_hand} is incomplete or not the official archive ({archive.size:,} bytes, "
                f"SHA-256 {archive.sha256}). Replace it, or delete it to have it downloaded."
            )
        return by_hand
    path, report = _download_path(archive, folder), stage("Downloading")
    report(1 - _to_download(archive, folder) / archive.size)
    download(mirror + archive.path, path, archive.size, lambda held: report(held / archive.size))
    if sha256(path, stage("Checking")) != archive.sha256:
        path.unlink()
        raise UserError(
            f"{archive.name} from {mirror} does not have the official SHA-256 hash, so it was "
            "deleted. Try again, or set another mirror."
        )
    return path


def _unpack(
    preset: Preset, archive: Archive, path: Path, folder: Path, report: Callable[[float], None]
) -> None:
    """Only names that we expect are unpacked, so no member can lead out of the folder."""
    if archive == preset.annotations:
        unpack(path, folder, _annotation_files(preset).__contains__, report)
        return

    def is_photo(name: str) -> bool:
        subset, _, rest = name.partition("/")
        return subset == archive.subset and PHOTO_NAME.fullmatch(rest) is not None

    unpack(path, folder, is_photo, report)
    (folder / archive.subset / _COMPLETE).touch()


def _pending(preset: Preset, archives: Sequence[Archive], folder: Path) -> list[Archive]:
    def is_unpacked(archive: Archive) -> bool:
        if archive == preset.annotations:
            return all((folder / name).is_file() for name in _annotation_files(preset))
        return (folder / archive.subset / _COMPLETE).is_file()

    return [archive for archive in archives if not is_unpacked(archive)]


def _check_room(preset: Preset, archives: Sequence[Archive], folder: Path) -> None:
    """The disk is fullest when an archive is unpacked and not yet deleted."""
    used = needed = 0.0
    for archive in archives:
        growth = _ANNOTATION_GROWTH if archive == preset.annotations else _IMAGE_GROWTH
        there = 0 if archive == preset.annotations else _folder_size(folder / archive.subset)
        used += max(growth * archive.size - there, 0)
        needed = max(needed, used + _to_download(archive, folder))
        used -= _size(_download_path(archive, folder))
    if needed > (free := shutil.disk_usage(folder).free):
        raise UserError(
            f"{preset.name} needs {needed / 1e9:,.1f} GB to download and unpack, and the disk that "
            f"holds {folder} has {free / 1e9:,.1f} GB free. Free some space, or set SPML_HOME to "
            "a folder on a larger disk."
        )


@contextmanager
def _alone_in(folder: Path, progress: Progress) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            progress(0, 1, "Waiting for another download")
    try:
        yield
    finally:
        lock.release()


def _annotation_files(preset: Preset) -> list[str]:
    return preset.files("instances") + preset.files("captions")


def _download_path(archive: Archive, folder: Path) -> Path:
    return folder / f"{archive.name}.download"


def _to_download(archive: Archive, folder: Path) -> int:
    if (folder / archive.name).is_file():
        return 0
    return max(archive.size - _size(_download_path(archive, folder)), 0)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _folder_size(folder: Path) -> int:
    return sum(map(_size, folder.glob("*.jpg")))
