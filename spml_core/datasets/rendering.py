"""How a dataset's scientific pictures become 8-bit RGB. Ordinary photographs need no settings."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

from spml_core.errors import UserError

AUTO = "auto"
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


def as_typed(numbers: Iterable[float]) -> str:
    """Bands or a scale in the form that `Rendering.of` reads: '0,4095'."""
    return ",".join(f"{number:.10g}" for number in numbers)


def scale_in_words(scale: tuple[float, ...]) -> str:
    return f"{scale[0]:.10g} as black and {scale[1]:.10g} as white"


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
