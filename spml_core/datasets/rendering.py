"""How a dataset's scientific pictures become 8-bit RGB. Ordinary photographs need no settings."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spml_core.arrays import Array, Floats
from spml_core.errors import UserError

AUTO = "auto"
WHITES = (1, 255, 1023, 4095, 16383, 65535)  # of fractions, and of 8 to 16 bits
Numbers = str | float | Iterable[float] | None


@dataclass(frozen=True)
class Rendering:
    """The settings that a dataset, its features and its models share.

    `bands` are shown as red, green and blue, or as grey if there is one. They count from 1, and
    none means the first three. `scale` holds the values that become black and white in pictures
    of more than 8 bits. Without it, each such picture gets a scale of its own.
    """

    bands: tuple[int, ...] = ()
    scale: tuple[float, ...] = ()

    @classmethod
    def of(cls, bands: Numbers = None, scale: Numbers = None) -> "Rendering":
        """Check settings as a user gives them. One number for `scale` is white, with 0 as black.

        >>> Rendering.of("4,3,2", 3000)
        Rendering(bands=(4, 3, 2), scale=(0.0, 3000.0))
        """
        chosen, ends = _numbers(bands), _numbers(scale)
        if len(chosen) > 3 or not all(band >= 1 and band.is_integer() for band in chosen):
            raise UserError(
                f"The bands must be one to three numbers from 1, such as 4,3,2, not {bands!r}."
            )
        ends = [0.0, *ends] if len(ends) == 1 else ends
        if ends and not (len(ends) == 2 and -math.inf < ends[0] < ends[1] < math.inf):
            raise UserError(
                "The scale must be the value of black and then the higher value of white, "
                f"such as 0,4095, not {scale!r}."
            )
        return cls(tuple(map(int, chosen)), tuple(ends))

    def as_options(self) -> dict[str, str]:
        """Return the settings that are set, as `of` and `read_dataset` take them."""
        return {name: as_typed(numbers) for name, numbers in vars(self).items() if numbers}

    def in_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return reading options in which these settings have replaced any others."""
        return {
            name: options[name] for name in options if name not in vars(self)
        } | self.as_options()


def as_typed(numbers: Iterable[float]) -> str:
    """Bands or a scale in the form that `Rendering.of` reads: '0,4095'."""
    return ",".join(f"{number:.10g}" for number in numbers)


def scale_in_words(scale: tuple[float, ...]) -> str:
    return f"{scale[0]:.10g} as black and {scale[1]:.10g} as white"


def own_scale(levels: tuple[float, float]) -> tuple[float, float]:
    """A scale for a picture that comes without a dataset's. One picture may well be dim."""
    return _scale(*levels, least_share=1 / 8)


def shared_scale(levels: Floats) -> tuple[float, float]:
    """One scale for pictures with these (n, 2) levels. The most extreme 2% have no say."""
    low = np.quantile(levels[:, 0], 0.02, method="higher")
    high = np.quantile(levels[:, 1], 0.98, method="lower")
    if low >= high:
        low, high = levels.min(), levels.max()
    return _scale(float(low), float(high), least_share=1 / 2)


def is_off_scale(levels: Floats, scale: tuple[float, ...]) -> Array:
    """Whether pictures with these (..., 2) levels come out nearly all black, or mostly white."""
    low, high = np.moveaxis((levels - scale[0]) / (scale[1] - scale[0]), -1, 0)
    return np.asarray((high > low) & ((high < 0.05) | (low + high > 2)))


def _scale(low: float, high: float, least_share: float) -> tuple[float, float]:
    """The whole range of a usual bit depth if the values fill enough of it, or else their own."""
    white = next((white for white in WHITES if high <= white * 1.05), None)
    if white and low >= -0.05 * white and (low == high or high - low >= least_share * white):
        return 0.0, float(white)
    if low == high:
        return low - abs(low), high + abs(high)
    digits = 2 - int(np.floor(np.log10(high - low)))  # round numbers are easier to read
    return round(low, digits), round(high, digits)


def _numbers(given: Numbers) -> list[float]:
    if isinstance(given, str):
        words = [] if given.strip().lower() == AUTO else re.findall(r"[^\s,;]+", given)
        try:
            return [float(word.replace("−", "-")) for word in words]
        except ValueError:
            return [math.nan]
    if given is None:
        return []
    return list(map(float, given if isinstance(given, Iterable) else [given]))
