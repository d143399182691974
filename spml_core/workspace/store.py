"""One stored dataset, and everything that was made from it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import ClassVar, TypeVar, cast

import msgspec

from spml_core.arrays import Array
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.workspace.database import Database
from spml_core.workspace.dataset_file import load_dataset
from spml_core.workspace.files import is_intact, load_arrays, save_arrays

Address = tuple[str, str]  # a record's kind and key


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """Something made from a dataset, keyed by all that it was made from.

    Records are stored as JSON, so a field added after a release needs a default.
    """

    kind: ClassVar[str]
    noun: ClassVar[str] = ""  # what a user calls one; empty for what is only kept to save time
    key: str

    @property
    def address(self) -> Address:
        return self.kind, self.key

    def sources(self) -> Iterable[Address]:
        """The records that it is of no use without. Removing one of them removes this too."""
        return ()


def kinds() -> dict[str, type[Record]]:
    return {kind.kind: kind for kind in Record.__subclasses__()}


R = TypeVar("R", bound=Record)
_IN_USE = "FROM records WHERE dataset = ? AND kind = ? AND removal = 0"


@lru_cache(maxsize=20_000)  # a page lists the same thousands of runs several times a second
def _decoded(kind: type[Record], body: bytes) -> Record:
    return msgspec.json.decode(body, type=kind)


@dataclass(frozen=True)
class Store:
    database: Database = field(compare=False)
    id: str  # new each time a name is added, so old work can never land in a new dataset
    name: str
    key: str
    file: Path

    @property
    def folder(self) -> Path:
        return self.file.parent

    @property
    def dataset(self) -> Dataset:
        return load_dataset(self.file)

    def put(self, record: R, arrays: Mapping[str, Array] | None = None) -> R:
        """Store a record as the newest of its kind, replacing one of the same key."""
        self.database.check_writable()
        self.check_present()
        if arrays is not None:
            save_arrays(self.path(record), arrays)
        with self.database.transaction() as connection:
            self.check_present()
            for source in record.sources():
                query = "SELECT min(removal) FROM records WHERE (dataset, kind, key) = (?, ?, ?)"
                if connection.execute(query, (self.id, *source)).fetchone()[0]:
                    raise UserError(f"The {kinds()[source[0]].noun} of this work was removed.")
            connection.execute(
                "INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?, 0)",
                (self.id, *record.address, msgspec.json.encode(record)),
            )
        return record

    def cache(self, record: R, arrays: Mapping[str, Array] | None = None) -> R:
        """Store what only saves time, where that is possible."""
        return record if self.database.read_only else self.put(record, arrays)

    def get(self, kind: type[R], key: str) -> R | None:
        query = f"SELECT body {_IN_USE} AND key = ?"
        rows = self.database.read(query, self.id, kind.kind, key)
        return msgspec.json.decode(rows[0]["body"], type=kind) if rows else None

    def intact(self, record: Record, *, thorough: bool = False) -> bool:
        """Whether its arrays can be read. If not, it counts as still to be made."""
        return is_intact(self.path(record), thorough=thorough)

    def usable(self, kind: type[R], key: str, *, thorough: bool = False) -> R | None:
        """As `get`, for a kind that has arrays, but None if those are damaged."""
        record = self.get(kind, key)
        return record if record and self.intact(record, thorough=thorough) else None

    def require(self, kind: type[R], key: str) -> R:
        record = self.get(kind, key)
        if record is None:
            self.check_present()
            raise UserError(f"The dataset {self.name!r} has no {kind.kind} with the key {key!r}.")
        return record

    def all(self, kind: type[R]) -> list[R]:
        """Oldest first."""
        query = f"SELECT body {_IN_USE} ORDER BY rowid"
        rows = self.database.read(query, self.id, kind.kind)
        return cast(list[R], [_decoded(kind, row[0]) for row in rows])

    def count(self, kind: type[Record]) -> int:
        return int(self.database.read(f"SELECT count(*) {_IN_USE}", self.id, kind.kind)[0][0])

    def arrays(self, record: Record, *names: str) -> dict[str, Array]:
        try:
            return load_arrays(self.path(record), *names)
        except UserError:
            self.check_present()
            raise

    def check_present(self) -> None:
        if not self.database.read("SELECT 1 FROM datasets WHERE id = ? AND NOT removal", self.id):
            raise UserError(f"The dataset {self.name!r} was removed. Restore it to go on.")

    def path(self, record: Record) -> Path:
        return self.folder / f"{record.kind}-{record.key}.npz"
