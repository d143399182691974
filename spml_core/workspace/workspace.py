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
from spml_core.errors import UserError, look_up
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
        rows = self.database.read("SELECT * FROM datasets ORDER BY rowid")
        return {row["name"]: self._store(row) for row in rows}

    def add(self, name: str, dataset: Dataset) -> Store:
        """Store a dataset. The same one again updates its photographs and side files."""
        check_name(name)
        with FileLock(self.folder("locks") / "datasets.lock"):
            old = self.stores().get(name)
            if old and old.key != dataset.key:
                raise UserError(
                    f"A different dataset is already called {name!r}. Choose another name, "
                    f"or remove that one first (`spml remove {name}`), which deletes its results."
                )
            folder = old.folder if old else self.folder("datasets", uuid.uuid4().hex[:12])
            file = folder / f"dataset-{uuid.uuid4().hex[:12]}.npz"
            try:
                save_dataset(file, dataset)
                self.database.write(
                    "INSERT INTO datasets VALUES (?, ?, ?, ?) "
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

    def remove(self, name: str) -> None:
        """Delete a dataset's record and results. The user's own files are not touched."""
        store = look_up("dataset", name, self.stores())
        self.database.write("DELETE FROM datasets WHERE id = ?", store.id)
        for marker in store.folder.glob("*.import"):
            shutil.rmtree(self.home / "imports" / marker.stem, ignore_errors=True)
        shutil.rmtree(store.folder, ignore_errors=True)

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
