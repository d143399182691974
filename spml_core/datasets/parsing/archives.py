"""Unpacking a user's zip, within limits and within its own folder."""

import lzma
import re
import shutil
import stat
import tempfile
import zipfile
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path

from spml_core.arrays import digest
from spml_core.datasets import limits
from spml_core.datasets.parsing.loader import Loader, entries, is_clutter
from spml_core.errors import UserError

_UTF8_NAME, _ENCRYPTED = 0x800, 0x1  # flags of a member
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)


def is_zip(loader: Loader, path: Path) -> bool:
    if not path.is_file() or path.suffix.lower() in (".xlsx", ".ods", ".npz", ".pt", ".pth"):
        return False
    return path.suffix.lower() == ".zip" or loader.head(path, 4) == "PK\x03\x04"


def unpack(loader: Loader, path: Path, below: Path, on_failure: ExitStack) -> Path:
    """The folder of the zip's content. The same zip again is not unpacked again."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = _checked_members(loader, path, archive)
            content = [(name, member.CRC, member.file_size) for name, member in members.items()]
            home = below / digest(path.name, content)
            if not home.exists():
                _extract(path, archive, members, home)
                on_failure.callback(shutil.rmtree, home, ignore_errors=True)
    except _DAMAGE as error:
        raise UserError(
            f"{path.name} is a truncated or damaged zip. Download or export it again."
        ) from error
    except NotImplementedError as error:
        raise UserError(
            f"{path.name} is packed by a method that cannot be read. Unpack it, and add the folder."
        ) from error
    except OSError as error:
        raise UserError(
            f"Cannot unpack {path.name}: {error.strerror or error}. Unpack it, and add the folder."
        ) from error
    if loader.within:
        loader.within.append(home)
    folder = home / path.name
    while len(inside := entries(folder)) == 1 and inside[0].is_dir():
        folder = Path(inside[0].path)
    return folder


def _checked_members(
    loader: Loader, path: Path, archive: zipfile.ZipFile
) -> dict[str, zipfile.ZipInfo]:
    def refuse(cause: str) -> UserError:
        return UserError(
            f"{path.name} {cause}. Pack the dataset's folder again, or add it by path."
        )

    listed = archive.infolist()
    if len(listed) > limits.FILES:
        raise refuse(f"holds over {limits.FILES:,} files, which is the limit")
    size, most = (
        sum(member.file_size for member in listed),
        limits.most_unpacked(path.stat().st_size),
    )
    if size > most:
        raise refuse(
            f"is too large: it unpacks to {size / limits.GB:.3g} GB, and the limit for a zip of "
            f"its size is {most / limits.GB:.3g} GB"
        )
    members: dict[str, zipfile.ZipInfo] = {}
    links = []
    for member in listed:
        name = _name(member)
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if ".." in parts or (parts and re.match(r"/|[A-Za-z]:", name)):
            raise refuse(f"has a member that leads outside its folder ({name})")
        if len(parts) > limits.FOLDER_DEPTH:
            raise refuse(f"nests folders deeper than the limit of {limits.FOLDER_DEPTH}")
        if member.flag_bits & _ENCRYPTED:
            raise refuse("needs a password")
        if stat.S_ISLNK(member.external_attr >> 16):
            links.append(name)
        elif not parts or name.endswith("/") or any(map(is_clutter, parts)):
            continue
        elif members.setdefault("/".join(parts), member).CRC != member.CRC:
            raise refuse(f"holds two different files called {name}")
    loader.count(links, "link", f"in {path.name} not unpacked")
    if not members:
        raise refuse("is empty")
    return members


def _name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:  # macOS writes UTF-8 without saying so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _extract(
    path: Path, archive: zipfile.ZipFile, members: dict[str, zipfile.ZipInfo], home: Path
) -> None:
    home.parent.mkdir(parents=True, exist_ok=True)
    size = sum(member.file_size for member in members.values())
    if size > (free := shutil.disk_usage(home.parent).free):
        raise UserError(
            f"{path.name} unpacks to {size / limits.GB:.1f} GB, and only {free / limits.GB:.1f} GB "
            f"are free in {home.parent}. Free some space, or unpack it elsewhere yourself."
        )
    with tempfile.TemporaryDirectory(dir=home.parent, prefix=".") as scratch:
        partial = Path(scratch, "partial")
        for name, member in members.items():
            target = partial / path.name / name
            if not target.is_relative_to(partial):  # on Windows, a drive inside the name
                raise OSError(f"{name} leads outside its folder")
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)
        partial.rename(home)
