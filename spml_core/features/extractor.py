"""A backbone that is loaded and ready."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass

from spml_core.arrays import Array, Floats


@dataclass(frozen=True)
class Extractor:
    embed: Callable[[Array], Floats]  # (n, side, side, 3) uint8 RGB to (n, dimensions) float32
    resolution: int
    dimensions: int
    batch_size: int
    threads: Executor  # each decodes a batch and then embeds it
    device: str = "cpu"
