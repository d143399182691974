"""The one door through which users' files are read: it keeps the limits and the import report."""

import gzip
import os
import re
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from spml_core.datasets import limits
from spml_core.datasets.parsing.text_encodings import legacy_encoding, unicode_encoding
from spml_core.datasets.photos import SUFFIXES
from spml_core.errors import UserError
from spml_core.text import counted, listed

_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"PK\x03\x04": "a zip or an Excel workbook. Unpack the zip, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"\xff\xd8\xff": "a photograph. Choose the annotation file, or the dataset's folder",
    b"\x89PNG": "a picture. Choose the annotation file, or the dataset's folder",
    b"%PDF": "a PDF. Choose the annotation file",
    b"\x93NUMPY": "a NumPy array. Features are imported after the dataset is added",
    b"PAR1": "a Parquet file. Save the table as CSV",
    b"\x80\x04\x95": "a pickle, which is never loaded. Save the data as JSON or CSV",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
}


@dataclass
class Loader:
    within: list[Path] = field(default_factory=list)  # if any, nothing is read outside these
    report: list[str] = field(default_factory=list)
    _recoded: int = 0

    def note(self, line: str) -> None:
        if line not in self.report:
            self.report.append(line)

    def count(self, things: int | Sequence[str], noun: str, outcome: str) -> None:
        """Report '2 boxes clipped.', with examples where `things` are names."""
        number = things if isinstance(things, int) else len(things)
        if number:
            examples = "" if isinstance(things, int) else f": {listed(things)}"
            plural = noun + "es" if noun.endswith(("x", "s")) else None
            self.note(f"{counted(number, noun, plural)} {outcome}{examples}.")

    def allows(self, path: str | Path) -> bool:
        return not self.within or is_below(path, self.within)

    def check(self, path: Path) -> Path:
        """The absolute form of a path that exists and may be read."""
        path = Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
        if "\0" in str(path) or not self.allows(path):
            where = f" Put it below {self.within[0]}." if self.within else ""
            raise UserError(f"{path} is outside the folder that may be read.{where}")
        if not exists(path):
            raise UserError(f"{path} does not exist. Check the path.")
        return path

    def head(self, path: Path, size: int = 65536) -> str:
        """The start of a file, roughly decoded, to tell what kind it is."""
        try:
            data = self._read(path, size)
        except UserError:
            return ""
        text = data.replace(b"\0", b"").decode("utf-8", "ignore")
        return re.sub(r"\r\n?", "\n", text).lstrip("\ufeff \t\n")

    def read_bytes(self, path: Path) -> bytes:
        """A text file's bytes, gunzipped if need be."""
        data = self._read(path)
        for start, kind in _NOT_TEXT.items():
            if data.startswith(start):
                raise UserError(f"{path.name} is {kind}.")
        return data

    def read_text(self, path: Path) -> str:
        return self.decode(self.read_bytes(path), path)

    def decode(self, data: bytes, path: Path) -> str:
        try:
            text = data.decode(unicode_encoding(data))
        except UnicodeDecodeError:
            encoding = legacy_encoding(data)
            text = data.decode(encoding, "replace")
            self._recoded += 1
            which = path.name if self._recoded <= 3 else "At least one more file"
            self.note(f"{which} is not UTF-8 and was read as {encoding}: check its names.")
        if text.rstrip("\0").count("\0") > 1 + len(text) // 1000:
            raise UserError(f"{path.name} is not a text file. Choose the annotation file.")
        return text.replace("\0", "").lstrip("\ufeff").rstrip("\x1a")

    def files_in(self, folder: Path, depth: int = limits.FOLDER_DEPTH) -> list[str]:
        """The files below a folder, from listings alone. Links that leave it are left out."""
        return sorted(self._walk(folder, depth)) if self.allows(folder) else []

    def _walk(self, folder: Path, depth: int) -> list[str]:
        files: list[str] = []
        own, seen, waiting = [folder], set(), deque([(str(folder), 0)])
        while waiting:
            current, level = waiting.popleft()
            if (real := os.path.realpath(current)) in seen:
                continue
            seen.add(real)
            for entry in entries(current):
                if not entry.name.isascii() and re.search("[\udc80-\udcff]", entry.name):
                    self.note("Files whose names are not UTF-8 were skipped. Rename them.")
                    continue
                if entry.is_symlink() and not self._follows(entry, own):
                    continue
                if entry.is_file():
                    files.append(entry.path)
                elif level < depth and entry.is_dir():
                    waiting.append((entry.path, level + 1))
            if len(files) + len(seen) > limits.FILES:
                raise UserError(
                    f"{folder} holds over {limits.FILES:,} files. Choose the dataset's own folder."
                )
        return files

    def _follows(self, link: os.DirEntry[str], own: list[Path]) -> bool:
        """`images -> /big/disk` is common, so such a link adds to the dataset's own folders."""
        if not (exists(link) and self.allows(link.path)):
            return False
        if link.is_file() and not link.name.lower().endswith(SUFFIXES):
            return True  # no file_name can open it
        if link.is_dir() and (is_photo_folder(link.name) or is_annotation_folder(link.name)):
            own.append(Path(link.path))
        if not (inside := is_below(link.path, own)):
            self.note(
                "Links that lead out of the dataset's folders were not followed. "
                "If they are its photographs, name the folder that they lead to (--images)."
            )
        return inside

    def _read(self, path: Path, size: int | None = None) -> bytes:
        path = self.check(path)
        if not path.is_file():
            raise UserError(f"{path} is not a file. Choose the file itself.")
        try:
            with path.open("rb") as file:
                packed = file.read(2) == _GZIP
                file.seek(0)
                if size is not None:
                    return (gzip.GzipFile(fileobj=file) if packed else file).read(size)
                stored = path.stat().st_size
                _check_size(path, stored, limits.FILE_BYTES)
                return _gunzip(path, gzip.GzipFile(fileobj=file), stored) if packed else file.read()
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(
                f"{path.name} is a truncated or damaged gzip file. Download or copy it again."
            ) from error
        except OSError as error:
            raise UserError(
                f"Cannot read {path}: {error.strerror}. Check its permissions."
            ) from error


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    """A folder's entries, without hidden ones and macOS's leavings; none if it is unreadable."""
    try:
        with os.scandir(folder) as found:
            return [entry for entry in found if not is_clutter(entry.name)]
    except OSError:
        return []


def exists(path: os.PathLike[str]) -> bool:
    """Unlike `Path.exists`, this never raises."""
    return os.access(path, os.F_OK)


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def is_photo_folder(name: str) -> bool:
    return bool(re.search(r"image|img|photo|picture|frame|^(train|val|test|data$)", name.lower()))


def is_annotation_folder(name: str) -> bool:
    return bool(re.fullmatch(r"(annotation|annot|ann|label|xml)s?|json|csv|metadata", name.lower()))


def is_below(path: str | Path, folders: Sequence[Path]) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(folder)) for folder in folders)


def _gunzip(path: Path, file: gzip.GzipFile, stored: int) -> bytes:
    most = min(limits.FILE_BYTES, limits.most_unpacked(stored))
    chunks, size = [], 0
    while chunk := file.read(1 << 24):
        chunks.append(chunk)
        size += len(chunk)
        _check_size(path, size, most)
    return b"".join(chunks)


def _check_size(path: Path, size: int, most: int) -> None:
    if size > most:
        raise UserError(
            f"{path.name} is too large: it holds over {most / limits.GB:.2g} GB. The limits are "
            f"{limits.FILE_BYTES / limits.GB:g} GB, and {limits.COMPRESSION} times a file's "
            "packed size. Leave out the masks, or some of the images."
        )
