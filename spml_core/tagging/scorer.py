"""From photographs to a model's scores. A background worker needs no more than this module."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from spml_core.arrays import Array, Ints
from spml_core.errors import UserError
from spml_core.features.backbones import find_backbone
from spml_core.readers.photos import read_photo
from spml_core.training.features import Features
from spml_core.training.models import MODELS
from spml_core.training.state import Weights

if TYPE_CHECKING:
    from spml_core.features.backbones import Extractor

BATCH = 32  # photographs


@dataclass(frozen=True, eq=False)
class Scorer:
    """A frozen backbone and the layer that was trained on its features."""

    backbone: str  # a Hugging Face id, a folder, or `builtin`
    resolution: int
    model: str
    weights: Weights
    backbone_weights: str = ""  # their `weights_identity`, or empty if that was not recorded
    revision: str = ""  # of the backbone on the hub

    def score(
        self, files: Sequence[str], downloading: Callable[[int, int], None] = lambda *_: None
    ) -> dict[str, Array]:
        """Return `problems` and `warnings` for each file, and `scores` for the readable ones.

        A model that reads regions adds `region_scores`, and each patch's region as `clusters`.
        """
        from spml_core.features.extract import extract, extract_regions

        model, extractor = MODELS[self.model], self._extractor(downloading)
        squares, problems, warnings = zip(*extractor.threads.map(self._open, files), strict=True)
        found = {"problems": np.array(problems), "warnings": np.array(warnings)}
        if not (photos := [square.copy for square in squares if square]):
            return found
        if not model.reads_regions:
            return found | {
                "scores": model.score(self.weights, Features(extract(extractor, photos)))
            }
        pooled, regions, clusters = extract_regions(extractor, photos)
        by_region = model.region_logits(self.weights, pooled, regions.astype(np.float32))
        found |= {"region_scores": by_region.astype(np.float16), "clusters": clusters}
        return found | {"scores": model.score(self.weights, Features(pooled, regions))}

    def _extractor(self, downloading: Callable[[int, int], None]) -> "Extractor":
        from spml_core.features.extract import load_extractor

        backbone, revision = find_backbone(self.backbone), self.revision or None
        extractor = load_extractor(backbone, self.resolution, downloading, revision=revision)
        if self.backbone_weights not in ("", extractor.weights):
            raise UserError(
                f"The backbone {self.backbone} has other weights than those that this model was "
                "trained on, so the tags would be wrong. Put the original backbone back, or "
                "retrain the model."
            )
        return extractor

    def _open(self, file: str) -> tuple[Image.Image | None, str, str]:
        """The picture is made small at once, so that a batch of large ones fits in memory."""
        if not Path(file).is_file():
            return None, f"{file} does not exist, or is not a file.", ""
        try:
            photo = read_photo(file, (0, 0), file)
        except UserError as error:
            return None, error.message, ""
        square = photo.image.resize((self.resolution,) * 2, Image.Resampling.BILINEAR)
        return square, "", " ".join(photo.warnings)


def batches(files: Sequence[str]) -> list[Sequence[str]]:
    return [files[start : start + BATCH] for start in range(0, len(files), BATCH)]


def join_columns(values: Array, outputs: Ints) -> Array:
    """Rearrange the last axis of `values` for classes that were merged or dropped.

    `outputs` gives each column's new index, or -1. Columns with the same index give their maximum.

    >>> join_columns(np.array([1, 5, 3, 9]), np.array([1, 0, 1, -1])).tolist()
    [5, 3]
    """
    if np.array_equal(outputs, np.arange(len(outputs))):
        return values
    order = np.argsort(outputs)[(outputs < 0).sum() :]
    starts = np.flatnonzero(np.diff(outputs[order], prepend=-1))
    return np.maximum.reduceat(values[..., order], starts, axis=-1)
