"""See what incomplete and biased labels do to a multi-label model."""

from importlib import import_module
from typing import TYPE_CHECKING

from spml_core.errors import UserError
from spml_core.training.losses import Loss

if TYPE_CHECKING:
    from spml_core.api.lab import Lab
    from spml_core.tagging.tagger import Tagger

__all__ = ["Lab", "Loss", "Tagger", "UserError"]
_LAZY = {"Lab": "spml_core.api.lab", "Tagger": "spml_core.tagging.tagger"}


def __getattr__(name: str) -> object:
    """These load on first use, so that a worker starts without pandas and the readers."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
