"""What a job can be asked to do. Each task is run by the module of its kind, beside this one."""

from typing import ClassVar

from msgspec import Struct

from spml_core.plugins import Plugin
from spml_core.workspace.runs import RunSpec
from spml_core.workspace.sweeps import PointSpec


class _Task(Struct, frozen=True, kw_only=True, tag=str.lower):
    lane: ClassVar[str] = "train"
    dataset: str
    store: str | None = None  # the id of the stored dataset; the job stops if that is removed

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class Train(_Task, frozen=True, kw_only=True):
    runs: tuple[RunSpec, ...]
    plugin: Plugin | None = None
    scheduler: str | None = None


class Sweep(_Task, frozen=True, kw_only=True):
    points: tuple[PointSpec, ...]
    scheduler: str | None = None


# Slow work has a lane of its own, so that a click on Train does not wait behind it.
class Extract(_Task, frozen=True, kw_only=True):
    lane = "data"
    key: str
    name: str
    backbone: str
    resolution: int
    scheduler: str | None = None


class Download(_Task, frozen=True, kw_only=True):
    lane = "data"
    annotations_only: bool


Task = Train | Sweep | Extract | Download
