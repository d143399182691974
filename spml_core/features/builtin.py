"""The extractor that needs no download: histograms of colours, edges and textures."""

import numpy as np

from spml_core.arrays import Array, Floats

_LEVELS = 6  # of each of red, green and blue
_EDGE = 24  # the least step in brightness, out of 255, that counts as an edge
_GRAIN = 10  # the least step that counts towards a texture
_BANDS = 3  # from top to bottom

_COLOURS = _LEVELS**3
_EDGES = 27 * 4  # coarse colour x the direction in which it gets brighter
_TEXTURES = 81  # darker, alike or brighter, for each of four neighbours
_LAYOUT = 27 * _BANDS
DIMENSIONS = _COLOURS + _EDGES + _TEXTURES + _LAYOUT


def embed(pixels: Array) -> Floats:
    """(n, side, side, 3) uint8 RGB to (n, DIMENSIONS) float32."""
    return np.stack([_describe(image) for image in pixels])


def _describe(image: Array) -> Floats:
    planes = np.ascontiguousarray(image.transpose(2, 0, 1), dtype=np.int16)
    grey = (2 * planes[0] + 5 * planes[1] + planes[2]) >> 3
    inner, centre = planes[:, 1:-1, 1:-1], grey[1:-1, 1:-1]
    left, right, up, down = grey[1:-1, :-2], grey[1:-1, 2:], grey[:-2, 1:-1], grey[2:, 1:-1]
    coarse = _colour_codes(inner, 3)

    across, along = right - left, down - up
    upright = np.abs(across) > np.abs(along)
    step = np.where(upright, across, along)
    edges = (coarse * 4 + upright * np.int16(2) + (step > 0))[np.abs(step) >= _EDGE]

    textures = np.zeros_like(centre)
    for neighbour in (left, right, up, down):
        textures = textures * 3 + (neighbour > centre - _GRAIN) + (neighbour >= centre + _GRAIN)

    band = np.arange(len(centre), dtype=np.int16)[:, None] * _BANDS // len(centre)
    histograms = [
        np.bincount(_colour_codes(inner, _LEVELS).ravel(), minlength=_COLOURS),
        np.bincount(edges, minlength=_EDGES),
        np.bincount(textures.ravel(), minlength=_TEXTURES),
        np.bincount((coarse * _BANDS + band).ravel(), minlength=_LAYOUT),
    ]
    # The logarithm lets a small object count beside a large background.
    shares = np.concatenate(histograms) / centre.size
    features: Floats = (np.log1p(shares * 10_000) / 4).astype(np.float32)
    return features


def _colour_codes(planes: Array, levels: int) -> Array:
    red, green, blue = (planes * levels) >> 8
    codes: Array = (red * levels + green) * levels + blue
    return codes
