"""The workspace's SQLite file."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from filelock import FileLock

from spml_core.errors import UserError

# One script for each schema version. A released script never changes: add a new one.
MIGRATIONS = (
    """
    CREATE TABLE datasets (
        id TEXT PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        key TEXT NOT NULL,
        file TEXT NOT NULL
    );
    CREATE TABLE records (
        dataset TEXT NOT NULL REFERENCES datasets ON DELETE CASCADE,
        kind TEXT NOT NULL,
        key TEXT NOT NULL,
        body BLOB NOT NULL,
        UNIQUE (dataset, kind, key)
    );
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        key TEXT NOT NULL,
        kind TEXT NOT NULL,
        lane TEXT NOT NULL,
        title TEXT NOT NULL,
        dataset TEXT NOT NULL,
        store TEXT,
        task BLOB NOT NULL,
        needs INTEGER REFERENCES jobs,
        state TEXT NOT NULL DEFAULT 'queued',
        cancel INTEGER NOT NULL DEFAULT 0,
        progress REAL NOT NULL DEFAULT 0,
        message TEXT NOT NULL DEFAULT '',
        seconds_left REAL,
        curves BLOB,
        error TEXT,
        created REAL NOT NULL,
        started REAL,
        finished REAL
    );
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
    # The trash: `removal` is 0 for what is in use.
    """
    ALTER TABLE datasets RENAME TO old_datasets;
    ALTER TABLE records RENAME TO old_records;
    CREATE TABLE datasets (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, key TEXT NOT NULL, file TEXT NOT NULL,
        removal INTEGER NOT NULL DEFAULT 0, UNIQUE (name, removal)
    );
    CREATE TABLE records (
        dataset TEXT NOT NULL REFERENCES datasets ON DELETE CASCADE,
        kind TEXT NOT NULL, key TEXT NOT NULL, body BLOB NOT NULL,
        removal INTEGER NOT NULL DEFAULT 0, UNIQUE (dataset, kind, key, removal)
    );
    CREATE TABLE removals (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        dataset TEXT NOT NULL REFERENCES datasets ON DELETE CASCADE, time REAL NOT NULL
    );
    INSERT INTO datasets SELECT *, 0 FROM old_datasets ORDER BY rowid;
    INSERT INTO records SELECT *, 0 FROM old_records ORDER BY rowid;
    DROP TABLE old_records;
    DROP TABLE old_datasets;
    """,
    # Versions of a dataset. What was stored so far is version 1 of each.
    """
    CREATE TABLE versions (
        dataset TEXT NOT NULL REFERENCES datasets ON DELETE CASCADE, number INTEGER NOT NULL,
        key TEXT NOT NULL, file TEXT NOT NULL, parent INTEGER, time REAL, changes TEXT NOT NULL,
        PRIMARY KEY (dataset, number)
    );
    INSERT INTO versions SELECT id, 1, key, file, NULL, NULL, '' FROM datasets;
    CREATE TABLE new_datasets (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, version INTEGER NOT NULL,
        removal INTEGER NOT NULL DEFAULT 0, UNIQUE (name, removal)
    );
    INSERT INTO new_datasets SELECT id, name, 1, removal FROM datasets ORDER BY rowid;
    DROP TABLE datasets;
    ALTER TABLE new_datasets RENAME TO datasets;
    ALTER TABLE records ADD COLUMN version INTEGER NOT NULL DEFAULT 1;
    """,
)
OLDEST_SQLITE = (3, 26)  # from which a renamed table takes its foreign keys along

_CHECK_THE_DISK = "Check that you may write there and that its disk has room"
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Close any other program that has this file open",
    sqlite3.SQLITE_CORRUPT: "Put this file back from a backup",
    sqlite3.SQLITE_NOTADB: "Put this file back from a backup",
    sqlite3.SQLITE_FULL: "Free some space on its disk",
}


class Database:
    """Opens a connection for each use, so that threads and processes can share it.

    It uses SQLite's rollback journal. The write-ahead log does not work on network file systems,
    where the home folders of clusters often are.
    """

    def __init__(self, path: Path) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise UserError(
                f"This Python comes with SQLite {sqlite3.sqlite_version}, and the workspace needs "
                f"{OLDEST_SQLITE[0]}.{OLDEST_SQLITE[1]} or newer. Install a newer Python or SQLite."
            )
        self.home, self.path = path.parent, path
        holds_data = any(self.home.glob("datasets/*/dataset-*.npz"))
        # Before SQLite opens an empty file, since it would delete the log that lies beside it.
        if holds_data and not (path.exists() and path.stat().st_size):
            self._refuse_emptied()
        present = [each for each in (self.home, path) if each.exists()]
        self.read_only = not all(os.access(each, os.W_OK) for each in present)
        if self.read_only:
            if not path.exists():
                self.check_writable()
            beside = (Path(f"{path}{ending}") for ending in ("", "-wal", "-journal"))
            files = [file for file in beside if file.exists()]
            self._copy = _copied(*((file, file.stat().st_mtime_ns) for file in files))
            self.path = Path(self._copy.name, path.name)
        version = self._version()
        if holds_data and not version:
            self._refuse_emptied()
        self.upgraded = 0 < version < len(MIGRATIONS)  # just now, from an earlier release's
        if version < len(MIGRATIONS):
            with FileLock(self.path.with_suffix(".lock")):
                self._migrate()

    def check_writable(self) -> None:
        if self.read_only:
            raise UserError(
                f"The workspace {self.home} is read-only, and this has to store something. "
                "Copy it to a folder that you may write to, and set SPML_HOME to the copy."
            )

    def read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self.connect() as connection:
            return connection.execute(query, values).fetchall()

    def write(self, statement: str, *values: object) -> int:
        """Run one statement, and return the number of rows that it changed."""
        with self.transaction() as connection:
            return connection.execute(statement, values).rowcount

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        self.check_writable()
        with self.connect() as connection, connection:
            connection.execute("PRAGMA synchronous = EXTRA")  # a commit survives a power cut
            connection.execute("PRAGMA cache_spill = OFF")  # others can read until the commit
            connection.execute("BEGIN IMMEDIATE")  # writers then wait in turn instead of failing
            yield connection

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as opened:
                opened.row_factory = sqlite3.Row
                opened.execute("PRAGMA foreign_keys = ON")
                yield opened
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            remedy = _REMEDIES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, _CHECK_THE_DISK)
            raise UserError(
                f"Cannot use the workspace {self.path}: {error}. {remedy}, "
                "or set SPML_HOME to another folder."
            ) from error

    def _refuse_emptied(self) -> NoReturn:
        raise UserError(
            f"workspace.sqlite in {self.home} is empty or missing, although datasets are stored "
            "beside it. Nothing was changed. Put that file back from a backup, "
            "or set SPML_HOME to a new folder."
        )

    def _version(self) -> int:
        version: int = self.read("PRAGMA user_version")[0][0] if self.path.exists() else 0
        if version > len(MIGRATIONS):
            raise UserError(
                f"The workspace {self.home} was written by a newer SPML Bias Lab "
                f"(schema {version}; this one reads {len(MIGRATIONS)}). Upgrade to open it."
            )
        return version

    def _migrate(self) -> None:
        for version in range(self._version(), len(MIGRATIONS)):
            with self.connect() as connection:
                connection.execute("PRAGMA journal_mode = DELETE")
                connection.execute("PRAGMA foreign_keys = OFF")  # or dropping a table would cascade
                connection.executescript(
                    f"BEGIN; {MIGRATIONS[version]} PRAGMA user_version = {version + 1}; COMMIT;"
                )


@lru_cache(maxsize=2)
def _copied(*files: tuple[Path, int]) -> TemporaryDirectory[str]:
    """SQLite writes beside a file even to read it, and an older schema has to be migrated."""
    folder = TemporaryDirectory(prefix="spml-")
    for file, _ in files:
        shutil.copyfile(file, Path(folder.name, file.name))
    return folder
