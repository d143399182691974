"""`Lab`'s calls on labels."""

import pandas as pd

from spml_core.studies.base import Calls
from spml_core.studies.labels import survival


class LabelCalls(Calls):
    def survival(self, name: str, bias: str) -> pd.DataFrame:
        """For each class, the labels that a bias is expected to leave of its training positives."""
        return survival.survival(self._store(name), bias, self._options())
