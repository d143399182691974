"""Where the dashboard's files are, whom it answers, and what its visitors may read."""

import ipaddress
import os
import re
import secrets
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import psutil

from spml_core.errors import UserError
from spml_core.features.backbones import BACKBONES
from spml_core.readers.parsing.loader import Loader
from spml_core.writing import full_path

# Inside an installed package, or at the top of a checkout.
_PACKAGE = Path(__file__).resolve().parent
DASHBOARD = _PACKAGE / "_dashboard" if (_PACKAGE / "_dashboard").is_dir() else _PACKAGE.parent

EVERY_ADDRESS = (None, "", "0.0.0.0", "::")
Endpoint = tuple[str, int]  # an IP address and a port
_last_client: list[psutil.Process] = []  # asked first, since a browser opens many connections


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def access_token() -> str:
    """SPML_TOKEN, or else a new random token."""
    token = os.environ.get("SPML_TOKEN") or secrets.token_hex(24)
    if not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise UserError(
            "SPML_TOKEN must be at least 16 letters, digits, hyphens or underscores. "
            "Choose a longer one, or unset it to get a random token."
        )
    return token


def is_own_connection(client: Endpoint, server: Endpoint) -> bool:
    """Whether this account opened the TCP connection, with a browser or through an SSH tunnel."""
    here, there = _plain(*client), _plain(*server)
    if not (is_loopback(here[0]) or here[0] == there[0]):  # from another computer
        return False
    return _in_socket_table(here, there) if sys.platform == "linux" else _in_a_process(here, there)


def _in_socket_table(client: Endpoint, server: Endpoint) -> bool:
    """Linux lists each socket's account, but hides the sockets of a tunnel's sshd from psutil."""

    def endpoint(text: str) -> Endpoint:
        address, port = text.split(":")  # the address is written as words in native byte order
        words = [int(address[at : at + 8], 16) for at in range(0, len(address), 8)]
        return _plain(struct.pack(f"={len(words)}I", *words), int(port, 16))

    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), Path(table).open() as lines:
            for line in filter(lambda line: f":{client[1]:04X} " in line, lines):
                _, local, remote, state, _, _, _, account, *_ = line.split()
                # Only an established socket counts: one that was closed is listed as root's.
                if state == "01" and (endpoint(local), endpoint(remote)) == (client, server):
                    return int(account) == psutil.Process().uids().effective
    return False


def _in_a_process(client: Endpoint, server: Endpoint) -> bool:
    """On macOS and Windows, an account may list the sockets of its own processes."""
    account = psutil.Process().username()
    for process in chain(tuple(_last_client), psutil.process_iter()):
        with suppress(psutil.Error, OSError):
            if (
                process.is_running()
                and process.username() == account
                and any(
                    each.raddr and (_plain(*each.laddr), _plain(*each.raddr)) == (client, server)
                    for each in process.net_connections("tcp")
                )
            ):
                _last_client[:] = [psutil.Process(process.pid)]
                return True
    return False


def _plain(address: str | bytes, port: int) -> Endpoint:
    """An IPv6 socket writes 127.0.0.1 as ::ffff:127.0.0.1."""
    parsed = ipaddress.ip_address(address)
    return str(getattr(parsed, "ipv4_mapped", None) or parsed), port


@dataclass(frozen=True)
class Access:
    """What a page may read. Every path that a visitor types goes through `readable`."""

    public: bool  # the visitor came with the link, or other computers can reach the dashboard
    data_folder: Path | None

    @classmethod
    def on(cls, address: str | None, *, guest: bool = False) -> Self:
        folder = os.environ.get("SPML_DATA")
        return cls(guest or not is_loopback(address), full_path(folder) if folder else None)

    @property
    def confined(self) -> bool:
        """Whether paths are restricted. If so, the visitor cannot choose a COCO mirror either."""
        return self.public or self.data_folder is not None

    @property
    def takes_paths(self) -> bool:
        return not self.public or self.data_folder is not None

    def readable(self, typed: str) -> Path:
        """The existing file or folder that was typed. A relative path starts in the data folder."""
        if not self.takes_paths:
            raise UserError(
                "This dashboard is shared with other people, so it opens no paths. "
                "Upload the files, or start it with `spml app --data-folder DIR`."
            )
        if not (text := typed.strip().strip("\"'")):  # "Copy as path" adds quotes
            raise UserError("No path is given. Type or paste one.")
        if self.data_folder is None:
            return Loader().check(Path(text))
        return Loader([self.data_folder]).check(self.data_folder / os.path.expanduser(text))  # noqa: PTH111

    def backbone(self, typed: str) -> str:
        """A preset, an id on the hub, or a model folder that may be read."""
        name = typed.strip().strip("\"'")
        if not self.confined or name in BACKBONES:
            return name
        folders = (Path(name), (self.data_folder or Path()) / name)
        if re.fullmatch(r"\w[\w.-]{,96}/\w[\w.-]{,96}", name) and not any(
            map(Path.is_dir, folders)
        ):
            return name
        return str(self.readable(name))
