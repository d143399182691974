"""A backbone that is loaded and ready, and what it sees in photographs."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

from spml_core.arrays import Array, Floats, Ints


class Seen(NamedTuple):
    """n photographs, each as a whole and as K regions."""

    pooled: Floats  # (n, D) float32
    regions: Floats  # (n, K, D) float16
    clusters: Ints  # (n, rows, columns) uint8: the region that each patch belongs to


@dataclass(frozen=True)
class Extractor:
    """Its two functions take (n, side, side, 3) uint8 RGB."""

    embed: Callable[[Array], Floats]
    embed_regions: Callable[[Array], Seen]
    resolution: int
    dimensions: int
    batch_size: int
    threads: Executor  # each decodes a batch and then embeds it
    device: str = "cpu"
    precision: str = "float32"
    weights: str = ""  # the `weights_identity` of the files that were loaded
    revision: str | None = None  # their commit, for a model from the hub
