"""The folder in which datasets and their results are kept."""

import os
import re
import shutil
import sqlite3
import uuid
from pathlib import Path

import platformdirs
from filelock import FileLock

from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.workspace.database import Database
from spml_core.workspace.dataset_file import save_dataset
from spml_core.workspace.store import Store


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
        self.home = Path(home).expanduser().resolve()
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
        path.mkdir(parents=True, exist_ok=True)
        return path

    def stores(self) -> dict[str, Store]:
        rows = self.database.read("SELECT * FROM datasets WHERE NOT removal ORDER BY rowid")
        return {row["name"]: self._store(row) for row in rows}

    def add(self, name: str, dataset: Dataset) -> Store:
        """Store a dataset. The same one again updates its photographs and side files."""
        check_name(name)
        with FileLock(self.folder("locks") / "datasets.lock"):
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
                save_dataset(file, dataset)
                self.database.write(
                    "INSERT INTO datasets VALUES (?, ?, ?, ?, 0) "
                    "ON CONFLICT (id) DO UPDATE SET file = excluded.file",
                    *(folder.name, name, dataset.key, file.name),
                )
            except BaseException:
                file.unlink(missing_ok=True)
                if not old:
                    folder.rmdir()
                raise
            if old:
                old.file.unlink(missing_ok=True)
        return self.stores()[name]

    def erase(self, store: Store) -> None:
        """Delete a dataset without the trash."""
        self.database.write("DELETE FROM datasets WHERE id = ?", store.id)
        self.tidy()

    def erase_files(self, dataset_id: str, stem: str) -> None:
        """A record's files: `KIND-KEY.*`, and a folder `KIND-KEY`."""
        folder = self.home / "datasets" / dataset_id
        shutil.rmtree(folder / stem, ignore_errors=True)
        for file in folder.glob(f"{stem}.*"):
            file.unlink()

    def tidy(self) -> None:
        """Delete the folders that no dataset has, in use or in the trash."""
        with FileLock(self.folder("locks") / "datasets.lock"):
            kept = {row["id"] for row in self.database.read("SELECT id FROM datasets")}
            for folder in self.folder("datasets").iterdir():
                if folder.name not in kept:
                    for marker in folder.glob("*.import"):
                        shutil.rmtree(self.home / "imports" / marker.stem, ignore_errors=True)
                    shutil.rmtree(folder, ignore_errors=True)

    def adopt(self, store: Store, folder: Path) -> None:
        """Tie a folder under `imports` to a dataset, for as long as its photographs lie there."""
        (store.folder / f"{folder.name}.import").touch()
        for marker in store.folder.glob("*.import"):
            held = str(self.home / "imports" / marker.stem)
            if not any(photo.startswith(held) for photo in store.dataset.photos):
                shutil.rmtree(held, ignore_errors=True)
                marker.unlink()

    def setting(self, name: str, default: str = "") -> str:
        rows = self.database.read("SELECT value FROM settings WHERE name = ?", name)
        return str(rows[0]["value"]) if rows else default

    def set_setting(self, name: str, value: str) -> None:
        self.database.write("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def _store(self, row: sqlite3.Row) -> Store:
        file = self.home / "datasets" / row["id"] / row["file"]
        return Store(self.database, row["id"], row["name"], row["key"], file)
