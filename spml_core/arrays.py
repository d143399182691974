"""Array types, and keys that identify data by its content."""

import hashlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]


def digest(*parts: object) -> str:
    """Return a short hash of arrays and JSON-like values, which changes when any of them does."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            sha.update(f"{part.dtype}{part.shape}".encode())
            sha.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            sha.update(msgspec.json.encode(part, order="sorted"))
        sha.update(b"\0")
    return sha.hexdigest()[:20]
