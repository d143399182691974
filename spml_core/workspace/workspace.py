"""The folder in which datasets and their results are kept."""

import os
import re
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import BaseFileLock, FileLock, Timeout

from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.workspace.database import Database
from spml_core.workspace.dataset_file import save_dataset
from spml_core.workspace.store import Store
from spml_core.writing import full_path

ABANDONED_SECONDS = 3600  # after its last write, a half-written file has no writer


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

    def folder(self, *names: str) -> Path:
        path = self.home.joinpath(*names)
        if not self.database.read_only:
            path.mkdir(parents=True, exist_ok=True)
        return path

    def stores(self) -> dict[str, Store]:
        rows = self.database.read("SELECT * FROM datasets WHERE NOT removal ORDER BY rowid")
        return {row["name"]: self._store(row) for row in rows}

    def every_store(self) -> list[Store]:
        """Those in the trash too. Oldest first."""
        return list(map(self._store, self.database.read("SELECT * FROM datasets ORDER BY rowid")))

    def add(self, name: str, dataset: Dataset) -> Store:
        """Store a dataset. The same one again updates its photographs and side files."""
        check_name(name)
        with self._lock():
            old = self.stores().get(name)
            if old and old.key != dataset.key:
                raise UserError(
                    f"A different dataset is already called {name!r}. Choose another name, "
                    "or remove that one first.",
                    command=f"`spml remove {name}`",
                )
            folder = old.folder if old else self.folder("datasets", uuid.uuid4().hex[:12])
            file = folder / f"dataset-{uuid.uuid4().hex[:12]}.npz"
            try:
                markers = {folder / f"{each}.import" for each in self._imports_of(dataset)}
                save_dataset(file, dataset)
                for marker in markers:
                    marker.touch()
                self.database.write(
                    "INSERT INTO datasets VALUES (?, ?, ?, ?, 0) "
                    "ON CONFLICT (id) DO UPDATE SET file = excluded.file",
                    *(folder.name, name, dataset.key, file.name),
                )
            except BaseException:
                file.unlink(missing_ok=True)
                if not old:
                    shutil.rmtree(folder, ignore_errors=True)
                raise
            for outdated in (
                {*folder.glob("dataset-*"), *folder.glob("*.import")} - markers - {file}
            ):
                outdated.unlink()
        return self.stores()[name]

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

    def _store(self, row: sqlite3.Row) -> Store:
        file = self.home / "datasets" / row["id"] / row["file"]
        return Store(self.database, row["id"], row["name"], row["key"], file)
