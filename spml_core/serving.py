"""Where the dashboard's files are, whom it answers, and what its visitors may read."""

import ipaddress
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from spml_core.errors import UserError
from spml_core.features.backbones import BACKBONES
from spml_core.readers.parsing.loader import Loader
from spml_core.writing import full_path

# Inside an installed package, or at the top of a checkout.
_PACKAGE = Path(__file__).resolve().parent
DASHBOARD = _PACKAGE / "_dashboard" if (_PACKAGE / "_dashboard").is_dir() else _PACKAGE.parent

EVERY_ADDRESS = (None, "", "0.0.0.0", "::")
_LOCAL_HOSTS = {"localhost", "127.0.0.1"}  # as .streamlit/config.toml allows them


def is_loopback(address: str | None) -> bool:
    try:
        return address == "localhost" or ipaddress.ip_address(address or "").is_loopback
    except ValueError:
        return False


def allowed_hosts(address: str | None, configured: Sequence[str]) -> list[str]:
    """The names under which browsers may reach a dashboard that listens on `address`."""
    if not configured:  # any name
        return []
    if not address or address in EVERY_ADDRESS:
        return ["*"] if set(configured) == _LOCAL_HOSTS else list(configured)
    own_names = [] if is_loopback(address) else [socket.gethostname()]
    return list(dict.fromkeys([*configured, address, *own_names]))


@dataclass(frozen=True)
class Access:
    """What a page may read. Every path that a visitor types goes through `readable`."""

    public: bool  # other computers can reach the dashboard
    data_folder: Path | None

    @classmethod
    def on(cls, address: str | None) -> Self:
        folder = os.environ.get("SPML_DATA")
        return cls(
            not is_loopback(address),
            full_path(folder) if folder else None,
        )

    @property
    def confined(self) -> bool:
        """If so, visitors also cannot choose the addresses that the server connects to."""
        return self.public or self.data_folder is not None

    @property
    def takes_paths(self) -> bool:
        return not self.public or self.data_folder is not None

    def readable(self, typed: str) -> Path:
        """The existing file or folder that was typed. A relative path starts in the data folder."""
        if not self.takes_paths:
            raise UserError(
                "This dashboard can be reached from other computers, so it opens no paths. "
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
