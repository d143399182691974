"""The workspace's SQLite file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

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
)


class Database:
    """Opens a connection for each use, so that threads and processes can share it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if self._version() < len(MIGRATIONS):
            with FileLock(path.with_suffix(".lock")):
                self._migrate()

    def read(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self.connect() as connection:
            return connection.execute(query, values).fetchall()

    def write(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self.transaction() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self.connect() as connection, connection:
            # Taking the write lock first makes writers wait in turn instead of failing.
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as opened:
                opened.row_factory = sqlite3.Row
                opened.execute("PRAGMA foreign_keys = ON")
                opened.execute("PRAGMA synchronous = NORMAL")
                yield opened
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot use the workspace {self.path}: {error}. Check that its disk is not full "
                "and that you may write there, or set SPML_HOME to another folder."
            ) from error

    def _version(self) -> int:
        version: int = self.read("PRAGMA user_version")[0][0] if self.path.exists() else 0
        if version > len(MIGRATIONS):
            raise UserError(
                f"The workspace {self.path.parent} was written by a newer SPML Bias Lab "
                f"(schema {version}; this one reads {len(MIGRATIONS)}). Upgrade to open it."
            )
        return version

    def _migrate(self) -> None:
        for version in range(self._version(), len(MIGRATIONS)):
            with self.connect() as connection:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(
                    f"BEGIN; {MIGRATIONS[version]} PRAGMA user_version = {version + 1}; COMMIT;"
                )
