"""Turn photographs into features."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import numpy as np
from PIL import Image

from spml_core.arrays import Floats
from spml_core.errors import UserError
from spml_core.features import builtin
from spml_core.features.backbones import Backbone, backbone_identity, choose_resolution
from spml_core.features.extractor import Extractor

__all__ = ["Extractor", "extract", "load_extractor"]


def load_extractor(backbone: Backbone, resolution: int | None = None) -> Extractor:
    """Loads once in each process, and downloads a hub model the first time that it is used."""
    return _load(backbone, choose_resolution(backbone, resolution), backbone_identity(backbone))


def extract(extractor: Extractor, photos: Iterable[Callable[[], Image.Image]]) -> Floats:
    """(n, D) float32 features. Each photograph is opened by calling it, in another thread."""
    side, size, waiting = extractor.resolution, extractor.batch_size, list(photos)

    def embed(start: int) -> Floats:
        images = (photo().convert("RGB") for photo in waiting[start : start + size])
        squares = [image.resize((side, side), Image.Resampling.BILINEAR) for image in images]
        return extractor.embed(np.stack([np.asarray(square) for square in squares]))

    batches = extractor.threads.map(embed, range(0, len(waiting), size))
    features = np.concatenate([np.empty((0, extractor.dimensions), np.float32), *batches])
    if not np.isfinite(features).all():
        raise UserError("The backbone gave NaN or infinite features. Check its weights.")
    return features


@lru_cache(maxsize=2)
def _load(backbone: Backbone, resolution: int, _identity: str) -> Extractor:
    if not backbone.source:
        return Extractor(builtin.embed, resolution, builtin.DIMENSIONS, 8, ThreadPoolExecutor(2))
    from spml_core.features.hub import model_folder

    folder = backbone.folder or model_folder(backbone.source)  # can fail sooner than torch imports
    from spml_core.features.running import load_pretrained

    return load_pretrained(folder, backbone.name, resolution)
