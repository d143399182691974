"""Turn photographs into features. Each photograph is opened by calling it, in another thread."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from spml_core.arrays import Array, Floats
from spml_core.errors import UserError
from spml_core.features import builtin
from spml_core.features.backbones import Backbone, backbone_identity, choose_resolution
from spml_core.features.extractor import Extractor, Seen

__all__ = ["Extractor", "Seen", "extract", "extract_regions", "load_extractor"]

Photos = Iterable[Callable[[], Image.Image]]
T = TypeVar("T")


def load_extractor(
    backbone: Backbone,
    resolution: int | None = None,
    downloading: Callable[[int, int], None] = lambda done, total: None,
) -> Extractor:
    """Loads once in each process, and downloads a hub model the first time that it is used."""
    resolution, folder = choose_resolution(backbone, resolution), backbone.folder
    if backbone.source and folder is None:
        from spml_core.features.hub import model_folder

        folder = model_folder(backbone.source, progress=downloading)
    return _load(folder, backbone.name, resolution, backbone_identity(backbone))


def extract(extractor: Extractor, photos: Photos) -> Floats:
    """(n, D) float32 pooled vectors."""
    batches = _in_batches(extractor, extractor.embed, photos)
    return _finite(np.concatenate([np.empty((0, extractor.dimensions), np.float32), *batches]))


def extract_regions(extractor: Extractor, photos: Photos) -> Seen:
    """The pooled vectors, regions and clusters of one photograph or more."""
    batches = _in_batches(extractor, extractor.embed_regions, photos)
    return Seen(*(_finite(np.concatenate(parts)) for parts in zip(*batches, strict=True)))


def _in_batches(extractor: Extractor, embed: Callable[[Array], T], photos: Photos) -> Iterator[T]:
    side, size, waiting = extractor.resolution, extractor.batch_size, list(photos)

    def batch(start: int) -> T:
        images = (photo().convert("RGB") for photo in waiting[start : start + size])
        squares = [image.resize((side, side), Image.Resampling.BILINEAR) for image in images]
        return embed(np.stack([np.asarray(square) for square in squares]))

    return extractor.threads.map(batch, range(0, len(waiting), size))


def _finite(features: Array) -> Array:
    if not np.isfinite(features).all():
        raise UserError(
            "The backbone gave NaN or infinite features. Check its weights, "
            "or set SPML_PRECISION=float32."
        )
    return features


@lru_cache(maxsize=2)
def _load(folder: Path | None, name: str, resolution: int, _identity: str) -> Extractor:
    if folder is None:
        embedders = builtin.embed, builtin.embed_tiles
        return Extractor(*embedders, resolution, builtin.DIMENSIONS, 8, ThreadPoolExecutor(2))
    from spml_core.features.running import load_pretrained

    return load_pretrained(folder, name, resolution)
