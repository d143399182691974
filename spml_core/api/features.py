"""`Lab`'s calls on features."""

import os
from pathlib import Path
from typing import TypedDict, Unpack

from msgspec.structs import replace

from spml_core.api.base import Calls
from spml_core.features.imported import RowOrder
from spml_core.pipeline import feature_sets
from spml_core.workspace.features import FeatureSet, RegionSet


class Extraction(TypedDict, total=False):
    resolution: int | None
    regions: bool  # also what the models `regions` and `regions-names` read
    scheduler: str | None


class FeatureCalls(Calls):
    def features(self, name: str) -> list[FeatureSet]:
        """Those stored, newest first, under the names that training knows them by."""
        store = self._store(name)
        regions = {record.key: record.count for record in store.all(RegionSet)}
        return [
            replace(record, name=called, regions=regions.get(record.key, 0))
            for called, record in feature_sets.stored_features(store).items()
        ]

    def plan_extraction(
        self, name: str, backbone: str | None = None, **how: Unpack[Extraction]
    ) -> feature_sets.FeaturePlan:
        return feature_sets.plan_extraction(self._store(name), backbone, **how)

    def extract_features(
        self, name: str, backbone: str | None = None, **how: Unpack[Extraction]
    ) -> FeatureSet:
        """Extract them unless they are stored. They become the newest, which training prefers."""
        store, plan = self._store(name), self.plan_extraction(name, backbone, **how)
        self._carry_out(plan)
        store.put(store.require(FeatureSet, plan.key))
        return self.features(name)[0]

    def import_features(
        self, name: str, *paths: str | Path, row_order: RowOrder, called: str | None = None
    ) -> str:
        """Import an .npy file for each annotation file, and return the features' name."""
        files = [Path(os.path.expanduser(path)) for path in paths]  # noqa: PTH111
        return feature_sets.import_features(self._store(name), files, row_order, called).name
