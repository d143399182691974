"""`Lab`'s calls on biases and label sets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import pandas as pd

from spml_core.api.base import BiasSettings, Calls
from spml_core.pipeline.labels import drawing, exports
from spml_core.pipeline.labels.biases import BiasOffer, offers
from spml_core.pipeline.labels.drawing import SEEDS
from spml_core.pipeline.labels.survival import Starvation, starvation, survival
from spml_core.text import as_list
from spml_core.workspace.label_sets import LabelSet


class LabelCalls(Calls):
    def biases(self, name: str) -> list[BiasOffer]:
        """Every bias, built in, from the plugin or imported, and what the dataset lacks for it."""
        return offers(self._store(name), self._options())

    def survival(self, name: str, bias: str) -> pd.DataFrame:
        """For each class, the labels that a bias is expected to leave of its training positives."""
        return survival(self._store(name), bias, self._options())

    def starvation(
        self,
        name: str,
        biases: Sequence[str],
        seeds: Sequence[int] = SEEDS,
        *,
        draw: bool = False,
        **settings: Unpack[BiasSettings],
    ) -> Starvation:
        """What these biases leave of each class. With `draw`, missing label sets are made first."""
        store, options = self._store(name), self._options(**settings)
        biases, seeds = as_list("biases", biases, str), as_list("seeds", seeds, int)
        if draw:
            drawing.label_sets(store, biases, seeds, options)
        return starvation(store, biases, seeds, options)

    def label_sets(self, name: str) -> list[LabelSet]:
        """The stored ones, oldest first."""
        return self._store(name).all(LabelSet)

    def import_labels(self, name: str, path: str | Path, bias: str = "own") -> list[str]:
        """Store a CSV of one class for each image under this bias's name, and return the report."""
        return drawing.import_label_set(self._store(name), bias, Path(path))[1]

    def export_labels(self, name: str, key: str, kind: str = "csv", split: str = "train") -> bytes:
        """A label set as csv, json (COCO), npy, or a zip of the files of Cole et al.'s code."""
        store = self._store(name)
        return exports.export(store, store.require(LabelSet, key), kind, split)
