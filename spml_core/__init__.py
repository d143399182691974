"""See what incomplete and biased labels do to a multi-label model."""

from typing import TYPE_CHECKING

from spml_core.errors import UserError
from spml_core.training.losses import Loss

if TYPE_CHECKING:
    from spml_core.lab import Lab

__all__ = ["Lab", "Loss", "UserError"]


def __getattr__(name: str) -> object:
    """`Lab` loads on first use, so that a worker starts without pandas and the readers."""
    if name != "Lab":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from spml_core.lab import Lab

    return Lab
