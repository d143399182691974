"""From photographs to a model's scores. A worker needs no more than this."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from spml_core.arrays import Array
from spml_core.errors import UserError
from spml_core.features.backbones import find_backbone
from spml_core.readers.photos import read_photo
from spml_core.training.features import Features
from spml_core.training.models import MODELS
from spml_core.training.state import Weights

BATCH = 32  # photographs


@dataclass(frozen=True, eq=False)
class Scorer:
    backbone: str  # a Hugging Face id, a folder, or `builtin`
    resolution: int
    model: str
    weights: Weights

    def score(
        self, files: Sequence[str], downloading: Callable[[int, int], None] = lambda *_: None
    ) -> dict[str, Array]:
        """`problems` and `warnings` for each file, and the `scores` of those without a problem.

        A model that reads regions adds `region_scores` and each patch's region, `clusters`.
        """
        from spml_core.features.extract import extract, extract_regions, load_extractor

        model = MODELS[self.model]
        extractor = load_extractor(find_backbone(self.backbone), self.resolution, downloading)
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

    def _open(self, file: str) -> tuple[Image.Image | None, str, str]:
        """Made small at once, so that a batch of large photographs fits in memory."""
        if not Path(file).is_file():
            return None, f"{file} does not exist, or is no file.", ""
        try:
            photo = read_photo(file, (0, 0), file)
        except UserError as error:
            return None, error.message, ""
        square = photo.image.resize((self.resolution,) * 2, Image.Resampling.BILINEAR)
        return square, "", " ".join(photo.warnings)


def batches(files: Sequence[str]) -> list[Sequence[str]]:
    return [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
