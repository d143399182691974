"""The state of unfinished runs, so that a retried job goes on where it stopped."""

import contextlib
from pathlib import Path

import numpy as np

from spml_core.arrays import Array
from spml_core.errors import UserError
from spml_core.training.state import RunState
from spml_core.workspace.files import load_arrays, save_arrays
from spml_core.workspace.store import Store

FORMAT = 3  # files without a number are of workspace format 1 or 2
_PLAIN = ("status", "losses", "val_maps", "kept")


def save_checkpoint(store: Store, run: RunState) -> None:
    arrays: dict[str, Array] = {"format": np.array(FORMAT)}
    for index, candidate in enumerate(run.candidates):
        plain = {name: getattr(candidate, name) for name in _PLAIN}
        best = {f"best.{name}": weights for name, weights in candidate.best.items()}
        for name, value in (plain | best | candidate.paused).items():
            arrays[f"{index}.{name}"] = np.asarray(value)
    save_arrays(_path(store, run.key), arrays)


def restore_checkpoint(store: Store, run: RunState) -> None:
    """Without a readable checkpoint, the run stays at its start."""
    with contextlib.suppress(UserError):
        arrays = load_arrays(_path(store, run.key))
        if arrays.pop("format", 0) > FORMAT:
            return
        for entry, value in arrays.items():
            index, name, *rest = entry.split(".", 2)
            candidate = run.candidates[int(index)]
            if name in _PLAIN:
                setattr(candidate, name, value.tolist())
            elif name == "best":  # format 1 had one array, without a name
                candidate.best[rest[0] if rest else "weights"] = value
            else:
                candidate.paused[".".join([name, *rest])] = value


def drop_checkpoint(store: Store, key: str) -> None:
    _path(store, key).unlink(missing_ok=True)


def _path(store: Store, key: str) -> Path:
    return store.folder / f"checkpoint-{key}.npz"
