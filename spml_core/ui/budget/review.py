"""Moved to `answers.listing`."""

from spml_core.ui.answers.listing import labels_to_check

__all__ = ["labels_to_check"]
