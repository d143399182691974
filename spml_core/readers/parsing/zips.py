"""Unpacking a user's zip, within limits and within its own folder."""

import lzma
import shutil
import stat
import tempfile
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path, PureWindowsPath
from zipfile import BadZipFile, ZipFile, ZipInfo, is_zipfile

from spml_core.arrays import digest
from spml_core.errors import UserError
from spml_core.readers import limits
from spml_core.readers.parsing.loader import Loader, entries, is_clutter
from spml_core.text import byte_size

_DAMAGE = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)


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
