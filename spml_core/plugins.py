"""A user's own losses and biases, from a Python file."""

import math
import os
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from spml_core.errors import UserError
from spml_core.training.losses import LOSSES, Loss


@dataclass(frozen=True)
class Plugin:
    """Held as source, which travels to workers and enters the key of what it makes."""

    file_name: str
    source: str

    @classmethod
    def read(cls, path: str | Path) -> Self:
        path = Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises on an unknown user)
        try:
            plugin = cls(path.name, path.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError) as error:
            raise UserError(f"Cannot read the plugin {path}: {error}") from error
        if not plugin.table("LOSSES") and not plugin.table("BIASES"):
            raise UserError(f"The plugin {path.name} defines neither LOSSES nor BIASES.")
        return plugin

    def table(self, name: str) -> dict[str, Any]:
        """The plugin's `LOSSES` or `BIASES`: a dict from names to definitions."""
        table = _run(self).get(name, {})
        if not isinstance(table, dict) or not all(isinstance(key, str) for key in table):
            raise UserError(f"In {self.file_name}, {name} must be a dict with names as its keys.")
        return table

    def guard_loss(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """The same loss, with its mistakes reported as the plugin's."""

        def guarded(batch: Any, **parameters: Any) -> Any:
            try:
                cost = function(batch, **parameters)
            except Exception as error:
                raise self.blame(error) from error
            if getattr(cost, "shape", None) != batch.z.shape or not cost.requires_grad:
                raise UserError(
                    f"A loss in {self.file_name} must return each label's cost, computed from "
                    "the logits, as `b.cost(named=..., unknown=...)` does. Do not take the mean."
                )
            return cost

        return guarded

    def blame(self, error: BaseException) -> UserError:
        """An error raised by the plugin's code, with the line that raised it."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == self.file_name]
        where = f" at line {lines[-1]}" if lines else ""
        return UserError(
            f"The plugin {self.file_name} failed{where}: {type(error).__name__}: {error}"
        )


def all_losses(plugin: Plugin | None) -> dict[str, Loss]:
    """The built-in losses and the plugin's, where a bare function stands for `Loss(function)`."""
    losses = dict(LOSSES)
    for name, loss in (plugin.table("LOSSES") if plugin else {}).items():
        if name in LOSSES or not re.fullmatch(r"\w[\w.+-]*", name):
            raise UserError(f"A plugin's loss needs a new name, in one word; {name!r} is not.")
        if not isinstance(loss, Loss) and not callable(loss):
            raise UserError(f"The plugin's loss {name!r} must be a function or a Loss.")
        losses[name] = loss if isinstance(loss, Loss) else Loss(loss, help="Your own loss.")
        _check_settings(name, losses[name])
    return losses


def _check_settings(name: str, loss: Loss) -> None:
    try:
        lists = loss.search.values()
        sound = all(len(values) and all(map(math.isfinite, values)) for values in lists)
        sound = sound and 0 < loss.threshold < 1
    except (AttributeError, TypeError):
        sound = False
    if not sound:
        raise UserError(
            f"The plugin's loss {name!r} needs a list of finite numbers for each parameter, as in "
            'search={"gamma": [1, 2]}, and a threshold between 0 and 1.'
        )


@cache
def _run(plugin: Plugin) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": __name__}
    try:
        with redirect_stdout(sys.stderr):  # stdout may be promised to --json
            exec(compile(plugin.source, plugin.file_name, "exec"), namespace)
    except (Exception, SystemExit) as error:
        raise plugin.blame(error) from error
    return namespace
