"""The folder in which datasets and their results are kept."""

import os
import re
import shutil
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

from spml_core.arrays import digest
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.workspace.database import Database
from spml_core.workspace.dataset_file import save_dataset
from spml_core.workspace.files import is_intact
from spml_core.workspace.store import Store, find_stores
from spml_core.writing import full_path

ABANDONED_SECONDS = 3600  # after its last write, a half-written file has no writer
_NEW_VERSION = "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)"


class Version(NamedTuple):
    number: int
    parent: int | None  # the version that it was made from, which undoing returns to
    time: float | None  # unknown for a dataset that an earlier release added
    changes: str  # what it changed, in words


def holds_same_data(store: Store, dataset: Dataset) -> bool:
    """Return whether a dataset has the same images, labels, boxes and splits as a stored one."""
    if not is_intact(store.file, thorough=True):  # the key of a first version still tells
        return store.key == dataset.key
    stored = store.dataset
    return stored.key == dataset.key and stored.photo_ids.tolist() == dataset.photo_ids.tolist()


def check_name(name: str) -> None:
    """Names appear in URLs, file names and lists with commas."""
    if not re.fullmatch(r"\w([\w .+-]{0,62}\w)?", name):
        raise UserError(
            f"{name!r} cannot be a name. Use up to 64 letters and digits, "
            "with spaces, dots or hyphens between them."
        )


class Workspace:
    def __init__(self, home: str | Path | None = None) -> None:
        home = home or os.environ.get("SPML_HOME") or platformdirs.user_data_dir("spml-bias-lab")
        self.home = full_path(home)
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            self.database = Database(self.home / "workspace.sqlite")
        except OSError as error:
            raise UserError(
                f"Cannot keep a workspace in {self.home}: {error.strerror}. "
                "Set SPML_HOME to a folder that you may write to."
            ) from error
        if self.database.upgraded and not self.database.read_only:
            from spml_core.workspace.model_choices import current_choice

            for store in self.stores().values():
                current_choice(store)  # the run that tagged so far, before a newer one can rank

    def folder(self, *names: str) -> Path:
        path = self.home.joinpath(*names)
        if not self.database.read_only:
            path.mkdir(parents=True, exist_ok=True)
        return path

    def stores(self) -> dict[str, Store]:
        """Return each dataset's current version, by the dataset's name."""
        found = find_stores(self.database, "this.number = version AND NOT removal")
        return {store.name: store for store in found}

    def every_store(self) -> list[Store]:
        """Return each dataset's current version, oldest dataset first, with those in the trash."""
        return find_stores(self.database, "this.number = version")

    def add(self, name: str, dataset: Dataset) -> Store:
        """Store a new dataset. Given the same one again, this updates its paths and side files."""
        check_name(name)
        with self._lock():
            if old := self.stores().get(name):
                if not holds_same_data(old, dataset):
                    raise UserError(
                        f"A different dataset is already called {name!r}. To take in what has "
                        "changed, update that one. Otherwise choose another name.",
                        command=f"`spml update {name} PATH`",
                    )
                self._rewrite(old, dataset)
                return self.stores()[name]
            folder = self.folder("datasets", uuid.uuid4().hex[:12])
            try:
                with self._saving(folder, dataset) as (connection, file):
                    connection.execute(
                        "INSERT INTO datasets VALUES (?, ?, 1, 0)", (folder.name, name)
                    )
                    values = folder.name, 1, dataset.key, file, None, time.time(), ""
                    connection.execute(_NEW_VERSION, values)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
        return self.stores()[name]

    def add_version(
        self, store: Store, dataset: Dataset, changes: str, prepare: Callable[[Store], object]
    ) -> Store:
        """Store a changed dataset as the version that follows `store`, and put it into use.

        `prepare` is given the new version before anything else can see it, to add records to it.
        """
        with self._lock():
            versions = store.versions()
            if versions[0].file != store.file:
                raise UserError(f"{store.name!r} was changed by someone else meanwhile. Try again.")
            number = 1 + max(each.version for each in versions)
            with self._saving(store.folder, dataset) as (connection, file):
                store.check_present()
                key = digest(store.key, number, dataset.key)
                values = store.id, number, key, file, store.version, time.time(), changes
                connection.execute(_NEW_VERSION, values)
            path = store.folder / file
            prepare(replace(store, version=number, key=key, file=path, current_file=path))
            return self.use_version(store, number)

    def use_version(self, store: Store, number: int) -> Store:
        """Make another of a dataset's versions the current one. Nothing is deleted."""
        self.database.write("UPDATE datasets SET version = ? WHERE id = ?", number, store.id)
        return store.current()

    def history(self, store: Store) -> list[Version]:
        """Return how each version of a dataset came about, oldest first."""
        query = "SELECT number, parent, time, changes FROM versions WHERE dataset = ? ORDER BY 1"
        return [Version(*row) for row in self.database.read(query, store.id)]

    def _rewrite(self, store: Store, dataset: Dataset) -> None:
        with self._saving(store.folder, dataset) as (connection, file):
            statement = "UPDATE versions SET file = ? WHERE dataset = ? AND number = ?"
            connection.execute(statement, (file, store.id, store.version))
        versions = store.versions()
        outdated = {*store.folder.glob("dataset-*")} - {each.file for each in versions}
        if len(versions) == 1:  # otherwise another version may still need an earlier upload
            needed = self._imports_of(dataset)
            outdated |= {each for each in store.folder.glob("*.import") if each.stem not in needed}
        for path in outdated:
            path.unlink()

    @contextmanager
    def _saving(self, folder: Path, dataset: Dataset) -> Iterator[tuple[sqlite3.Connection, str]]:
        """Write a dataset's file, and begin the transaction that will refer to it by its name."""
        file = folder / f"dataset-{uuid.uuid4().hex[:12]}.npz"
        try:
            save_dataset(file, dataset)
            for upload in self._imports_of(dataset):
                (folder / f"{upload}.import").touch()
            with self.database.transaction() as connection:
                yield connection, file.name
        except BaseException:
            file.unlink(missing_ok=True)
            raise

    @contextmanager
    def importing(self) -> Iterator[Path]:
        """A new folder for uploads and unpacked zips. It stays while photographs in it are used."""
        self.tidy()
        with self._lock():
            folder = self.folder("imports", uuid.uuid4().hex[:12])
            in_use = FileLock(folder / ".lock").acquire()
        try:
            with in_use:
                yield folder
        finally:
            self.tidy()

    def erase(self, store: Store) -> None:
        """Delete a dataset without the trash."""
        self.database.write("DELETE FROM datasets WHERE id = ?", store.id)
        shutil.rmtree(store.folder, ignore_errors=True)

    def tidy(self) -> None:
        """Delete what no dataset needs any more, and what killed processes left half done."""
        with self._lock():
            known = {row["id"] for row in self.database.read("SELECT id FROM datasets")}
            for folder in self.home.glob("datasets/*/"):
                # Results under an unknown id stay: the database may be an older backup.
                if folder.name not in known and len(list(folder.glob("*.npz"))) <= 1:
                    shutil.rmtree(folder, ignore_errors=True)
            needed = {marker.stem for marker in self.home.glob("datasets/*/*.import")}
            for folder in self.home.glob("imports/*/"):
                if folder.name not in needed:
                    with suppress(Timeout):
                        FileLock(folder / ".lock").acquire(blocking=False).lock.release()
                        shutil.rmtree(folder, ignore_errors=True)
            for partial in self.home.glob("datasets/**/.*.partial"):
                with suppress(FileNotFoundError):
                    if time.time() - partial.stat().st_mtime > ABANDONED_SECONDS:
                        partial.unlink()

    def setting(self, name: str, default: str = "") -> str:
        rows = self.database.read("SELECT value FROM settings WHERE name = ?", name)
        return str(rows[0]["value"]) if rows else default

    def set_setting(self, name: str, value: str) -> None:
        self.database.write("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def _lock(self) -> BaseFileLock:
        self.database.check_writable()
        return FileLock(self.folder("locks") / "datasets.lock")

    def _imports_of(self, dataset: Dataset) -> set[str]:
        """The folders under `imports` in which its photographs lie."""
        start = f"{self.home / 'imports'}{os.sep}"
        inside = (photo.removeprefix(start) for photo in dataset.photos if photo.startswith(start))
        return {photo.partition(os.sep)[0] for photo in inside}
