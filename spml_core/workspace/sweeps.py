"""Stored points of the missing-label curves."""

from msgspec import Struct
from msgspec.structs import asdict

from spml_core.arrays import digest
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.specs import Setup, identifying_setup
from spml_core.workspace.store import Address, Record

VERSION = 1  # of the hiding and the measuring; part of every point's key


class PointSpec(Struct, frozen=True, kw_only=True):
    """All that is needed to train `an` again with a share of the positives hidden."""

    study: Setup
    mechanism: str
    missing: float
    seed: int
    version: int = VERSION

    @property
    def key(self) -> str:
        return digest(asdict(self) | {"study": identifying_setup(self.study)})


class Point(Record, frozen=True, kw_only=True):
    """Its arrays are those of `measure_classes`, on the test split."""

    kind = "sweep"
    noun = "sweep point"
    spec: PointSpec
    lr: float
    epoch: int
    val_map: float

    def sources(self) -> list[Address]:
        return [(FeatureSet.kind, self.spec.study.features)]
