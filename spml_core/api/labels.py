"""`Lab`'s calls on biases, label sets and annotators."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from spml_core.api.base import Calls
from spml_core.pipeline.labels import drawing
from spml_core.pipeline.labels.biases import BiasOffer, offers
from spml_core.pipeline.labels.drawing import SEEDS
from spml_core.pipeline.labels.survival import Starvation, starvation, survival
from spml_core.studies.annotators import AnnotatorStudy, study_annotators
from spml_core.studies.images import Picture, find_image
from spml_core.text import as_list


class LabelCalls(Calls):
    def biases(self, name: str) -> list[BiasOffer]:
        return offers(self._store(name), self._options())

    def survival(self, name: str, bias: str) -> pd.DataFrame:
        return survival(self._store(name), bias, self._options())

    def starvation(
        self,
        name: str,
        biases: Sequence[str],
        seeds: Sequence[int] = SEEDS,
        *,
        draw: bool = False,
        **options: Any,
    ) -> Starvation:
        biases, seeds = as_list("biases", biases, str), as_list("seeds", seeds, int)
        return starvation(self._store(name), biases, seeds, self._options(**options), draw=draw)

    def import_labels(self, name: str, path: str | Path, bias: str = "own") -> list[str]:
        return drawing.import_label_set(self._store(name), bias, Path(path))[1]

    def image(self, name: str, image: str | int, **options: Any) -> Picture:
        return find_image(self._store(name), str(image), self._options(**options))

    def annotators(
        self, name: str, *, pilot: str | Path | None = None, save_for: str | None = None
    ) -> AnnotatorStudy:
        target = self._store(save_for) if save_for else None
        return study_annotators(self._store(name), self._options(), pilot, target)
