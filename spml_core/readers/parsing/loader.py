"""The one door through which users' files are read: it keeps the limits and the import report."""

import gzip
import lzma
import os
import re
import shutil
import stat
import tempfile
import zlib
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo, is_zipfile

import chardet

from spml_core.arrays import digest
from spml_core.datasets.notes import Note, tally
from spml_core.errors import UserError
from spml_core.readers import limits
from spml_core.readers.limits import SUFFIXES
from spml_core.text import byte_size

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WINDOWS = [f"cp{page}" for page in (932, 949, *range(1250, 1258))] + ["gb18030", "big5"]


_DAMAGE = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)


@dataclass
class Loader:
    within: list[Path] = field(default_factory=list)  # if any, nothing is read outside these
    encoding: str | None = None  # of text files; detected by default
    notes: list[Note] = field(default_factory=list)

    def note(self, text: str, kind: str = "", command: str = "") -> None:
        if (note := Note(text, kind, command)) not in self.notes:
            self.notes.append(note)

    def count(self, things: int | Sequence[str], noun: str, outcome: str, kind: str = "") -> None:
        if things:
            self.note(tally(things, noun, outcome), kind)

    def allows(self, path: str | Path) -> bool:
        return not self.within or is_below(path, self.within)

    def check(self, path: str | Path) -> Path:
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
            data = self.read_bytes(path, size)
        except UserError:
            return ""
        text = data.replace(b"\0", b"").decode("utf-8", "ignore")
        return re.sub(r"\r\n?", "\n", text).lstrip("\ufeff \t\n")

    def read_bytes(self, path: Path, size: int | None = None) -> bytes:
        """All of them or the first `size`, gunzipped if need be."""
        if not (path := self.check(path)).is_file():
            raise UserError(f"{path} is not a file. Choose the file itself.")
        stored = path.stat().st_size
        most = min(limits.FILE_BYTES, limits.most_unpacked(stored))
        try:
            with path.open("rb") as raw:
                file = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
                too_large = not size and (stored if file is raw else file.seek(most + 1)) > most
                file.seek(0)
                if not too_large:
                    return file.read(size)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise UserError(f"{path.name} is a truncated or damaged gzip. Get it again.") from error
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        raise UserError(
            f"{path.name} is too large: it holds over {byte_size(most)}. "
            "Leave out the masks, or some of the images."
        )

    def read_text(self, path: Path, encoding: str | None = None) -> str:
        """`encoding` is the one that the file declares."""
        data = self.read_bytes(path)
        encoding = self.encoding or encoding or self._guess_encoding(data)
        try:
            text = data.decode(encoding).rstrip("\0\x1a")
        except (LookupError, UnicodeError) as error:
            advice = "Choose the annotation file, or give its encoding."
            raise UserError(
                f"{path.name} is not text in {encoding}. {advice}", command="--encoding"
            ) from error
        return text.replace("\0", "").lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def _guess_encoding(self, data: bytes) -> str:
        # Only the accented words: among much plain text, a few names would be outweighed.
        words = [data] if data.isascii() or b"\0" in data[:200] else re.split(rb'[\s",;<>]', data)
        sample = b" ".join(dict.fromkeys(word for word in words if not word.isascii())) or data
        found = chardet.detect(sample, include_encodings=_UNICODE + _WINDOWS)
        if (encoding := (found["encoding"] or "utf-8").lower()) not in _UNICODE:
            guess = f"Text that is not UTF-8 was read as {encoding}. If names look wrong"
            self.note(f"{guess}, give the encoding.", command="--encoding")
        return encoding

    def files_in(
        self, folder: Path, depth: int = limits.FOLDER_DEPTH, linked_photos: bool = False
    ) -> list[str]:
        """The files below a folder, from listings alone. Links that leave it are left out."""
        if not self.allows(folder):
            return []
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
                if entry.is_symlink() and not self._follows(entry, own, linked_photos):
                    continue
                if entry.is_file():
                    files.append(entry.path)
                elif level < depth and entry.is_dir():
                    waiting.append((entry.path, level + 1))
            if len(files) + len(seen) > limits.FILES:
                raise UserError(
                    f"{folder} holds over {limits.FILES:,} files. Choose the dataset's own folder."
                )
        return sorted(files)

    def _follows(self, link: os.DirEntry[str], own: list[Path], linked_photos: bool) -> bool:
        """`images -> /big/disk` is common, so such a link adds to the dataset's own folders."""
        if not (exists(link) and self.allows(link.path)):
            return False
        if linked_photos:
            return True
        if link.is_file() and not link.name.lower().endswith(SUFFIXES):
            return True  # no file_name can open it
        if link.is_dir() and (is_photo_folder(link.name) or is_annotation_folder(link.name)):
            own.append(Path(link.path))
        if not (inside := is_below(link.path, own)):
            self.note(
                "Links that lead out of the dataset's folders were not followed. "
                "If they are its photographs, name the folder that they lead to.",
                kind="links",
                command="--images",
            )
        return inside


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


def is_zip(path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() in (".xlsx", ".ods", ".npz", ".pt", ".pth"):
        return False
    return path.suffix.lower() == ".zip" or is_zipfile(path)


def unpack(loader: Loader, path: Path, below: Path, on_failure: ExitStack) -> Path:
    """The folder of the zip's content. The same zip again is not unpacked again."""
    try:
        with ZipFile(path) as archive:
            members = _checked_members(loader, path, archive)
            home = below / digest(path.name, [(m.filename, m.CRC, m.file_size) for m in members])
            if not home.exists():
                below.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=below, prefix=".") as scratch:
                    archive.extractall(Path(scratch, "whole", path.name), members)
                    Path(scratch, "whole").rename(home)
                on_failure.callback(shutil.rmtree, home, ignore_errors=True)
    except _DAMAGE as error:
        raise UserError(f"{path.name} is a truncated or damaged zip. Get it again.") from error
    except (OSError, RuntimeError) as error:  # a full disk, a password, an unknown method
        raise UserError(
            f"Cannot unpack {path.name}: {error}. Unpack it, and add the folder."
        ) from error
    if loader.within:
        loader.within.append(home)
    folder = home / path.name
    while len(inside := entries(folder)) == 1 and inside[0].is_dir():
        folder = Path(inside[0].path)
    return folder


def _checked_members(loader: Loader, path: Path, archive: ZipFile) -> list[ZipInfo]:
    def refuse(cause: str) -> UserError:
        return UserError(f"{path.name} {cause}. Pack its folder again, or add that by path.")

    listed = archive.infolist()
    size, most = sum(each.file_size for each in listed), limits.most_unpacked(path.stat().st_size)
    if size > most or len(listed) > limits.FILES:
        raise refuse(f"is too large: over {byte_size(most)} or {limits.FILES:,} files")
    members: dict[str, ZipInfo] = {}
    links = []
    for member in listed:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
            member.filename = member.filename.encode("cp437").decode()
        name = PureWindowsPath(member.filename)
        if ".." in name.parts or (name.anchor and name.name):
            raise refuse(f"has a member that leads outside its folder ({member.filename})")
        if stat.S_ISLNK(member.external_attr >> 16):
            links.append(member.filename)
        elif not member.filename.endswith(("/", "\\")) and not any(map(is_clutter, name.parts)):
            member.filename = name.as_posix()
            if members.setdefault(member.filename, member).CRC != member.CRC:
                raise refuse(f"holds two different files called {member.filename}")
    loader.count(links, "link", f"in {path.name} not unpacked")
    if not members:
        raise refuse("is empty")
    return list(members.values())
