"""Scientific pictures: choosing among their bands, and scaling their values to 8 bits."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from spml_core.arrays import Array
from spml_core.datasets.rendering import Rendering

OUTLIERS = 0.001  # the share of a picture's darkest and brightest pixels that set no scale
NO_DATA = -9999  # maps mark missing pixels with this value or a lower one


class Unreadable(Exception):
    """Holds the cause, in words that read on from "3 files"."""


@dataclass(frozen=True)
class Bands:
    """The bands of a picture that are shown."""

    values: Array  # (height, width, 1 to 3)
    count: int  # of all the picture's bands, without its transparency
    opacity: Array | None = None  # (height, width) from 0 to 1
    no_data: float | None = None  # the value that the file gives to missing pixels

    @property
    def is_deep(self) -> bool:
        """Whether the values need a scale."""
        return self.values.dtype != np.uint8

    def levels(self) -> tuple[float, float]:
        """The darkest and the brightest value, without hot, dead and missing pixels."""
        step = max(1, round((self.values.size / 10**6) ** 0.5))
        sample = self.values[::step, ::step].reshape(-1, self.values.shape[2]).astype(np.float64)
        sample = sample[self._is_known(sample).all(axis=1)]
        if not len(sample):
            return 0.0, 0.0
        low = np.quantile(sample.min(axis=1), OUTLIERS, method="higher")
        high = np.quantile(sample.max(axis=1), 1 - OUTLIERS, method="lower")
        return float(min(low, high)), float(max(low, high))

    def image(self, scale: tuple[float, ...]) -> Image.Image:
        """The picture in RGB. Missing pixels are black, and transparent ones white."""
        pixels = np.zeros((*self.values.shape[:2], 3), np.uint8)
        for band in range(self.values.shape[2]):  # one at a time, to spare memory
            values = self.values[..., band]
            if self.is_deep:
                black, white = scale
                within = values.astype(np.result_type(values, np.float32)).clip(black, white)
                scaled = (within - black) * (255 / (white - black))
                values = np.where(self._is_known(values), scaled, 0).round()
            if self.opacity is not None:
                values = (values * self.opacity + 255 * (1 - self.opacity)).round()
            pixels[..., band] = values
        if self.values.shape[2] == 1:
            pixels[..., 1:] = pixels[..., :1]
        return Image.fromarray(pixels)

    def _is_known(self, values: Array) -> Array:
        return np.asarray(np.isfinite(values) & (values > NO_DATA) & (values != self.no_data))


def choose_bands(
    values: Array, rendering: Rendering, *, has_alpha: bool, no_data: float | None = None
) -> Bands:
    """Pick from (height, width, bands). With `has_alpha`, the file calls its last band alpha."""
    opacity = _opacity(values[..., -1]) if has_alpha else None
    count = values.shape[2] - (opacity is not None)
    return Bands(values[..., shown_bands(count, rendering)], count, opacity, no_data)


def shown_bands(count: int, rendering: Rendering) -> list[int]:
    """The places, from 0, of the bands to show of a picture that has `count` of them."""
    if rendering.bands and max(rendering.bands) <= count:
        return [band - 1 for band in rendering.bands]
    if rendering.bands and count not in (1, 3):  # a grey or colour picture is shown as it is
        raise Unreadable(f"with {count} bands, although band {max(rendering.bands)} was chosen")
    return list(range(min(count, 3)))


def _opacity(band: Array) -> Array | None:
    """Writers call any fourth band alpha, but real alpha is mostly fully clear or opaque."""
    sample = band[:: len(band) // 256 + 1]
    opaque = band.max()
    if np.mean((sample == 0) | (sample == opaque)) < 0.5:
        return None
    return np.nan_to_num(band.astype(np.float32) / (opaque or 1)).clip(0, 1)
