"""Files of arrays. They never hold pickles."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from spml_core.arrays import Array
from spml_core.errors import UserError
from spml_core.writing import write_whole


def save_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with write_whole(path) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_arrays(path: Path, *names: str) -> dict[str, Array]:
    """The named arrays of a file, or all of them."""
    with reading(path), np.load(path, allow_pickle=False) as file:
        return {name: file[name] for name in names or file.files}


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, BadZipFile, EOFError, ValueError) as error:
        raise UserError(
            f"The workspace's file {path} is missing or damaged. Restore it from a backup, "
            "or remove the dataset and add it again."
        ) from error
