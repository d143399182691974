"""`Lab`'s calls on features."""

from pathlib import Path

from spml_core.features.imported import RowOrder
from spml_core.studies.base import Calls
from spml_core.studies.features import feature_sets


class FeatureCalls(Calls):
    def import_features(self, name: str, *paths: str | Path, row_order: RowOrder) -> str:
        """Import an .npy file for each annotation file, and return the features' name."""
        store = self._store(name)
        return feature_sets.import_features(store, [Path(path) for path in paths], row_order).name
