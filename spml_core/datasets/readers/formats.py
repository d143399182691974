"""Every format that is read, in the order in which a folder is tried."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from spml_core.datasets.readers import coco
from spml_core.datasets.readers.part import Part, Source


class Format(NamedTuple):
    title: str
    find: Callable[[Source], list[Path]]  # the source's files in this format, if any
    read: Callable[[Source, list[Path]], list[Part]]


FORMATS = {
    "coco": Format("COCO JSON", coco.find, coco.read),
}
