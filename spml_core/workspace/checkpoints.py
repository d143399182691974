"""The state of unfinished runs, so that a retried job goes on where it stopped."""

import contextlib
from pathlib import Path

import numpy as np

from spml_core.arrays import Array
from spml_core.errors import UserError
from spml_core.training.state import Search
from spml_core.workspace.files import load_arrays, save_arrays
from spml_core.workspace.store import Store


def save_checkpoint(store: Store, search: Search) -> None:
    arrays: dict[str, Array] = {}
    for index, head in enumerate(search.heads):
        kept = {"status": head.status, "losses": head.losses, "val_maps": head.val_maps}
        best = {} if head.best is None else {"best": head.best}
        for name, value in (kept | best | head.paused).items():
            arrays[f"{index}.{name}"] = np.asarray(value)
    save_arrays(_path(store, search.key), arrays)


def restore_checkpoint(store: Store, search: Search) -> None:
    """Without a readable checkpoint, the search stays at its start."""
    with contextlib.suppress(UserError):
        for entry, value in load_arrays(_path(store, search.key)).items():
            index, name = entry.split(".")
            head = search.heads[int(index)]
            if name in ("status", "losses", "val_maps"):
                setattr(head, name, value.tolist())
            elif name == "best":
                head.best = value
            else:
                head.paused[name] = value


def drop_checkpoint(store: Store, key: str) -> None:
    _path(store, key).unlink(missing_ok=True)


def _path(store: Store, key: str) -> Path:
    return store.folder / f"checkpoint-{key}.npz"
