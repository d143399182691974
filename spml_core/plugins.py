"""A user's own losses and biases, from a Python file."""

import traceback
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

from spml_core.errors import UserError


@dataclass(frozen=True)
class Plugin:
    """Held as source, which travels to workers and enters the key of what it makes."""

    file_name: str
    source: str

    @classmethod
    def read(cls, path: str | Path) -> Self:
        path = Path(path).expanduser()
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

    def blame(self, error: Exception) -> UserError:
        """An error raised by the plugin's code, with the line that raised it."""
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == self.file_name]
        where = f" at line {lines[-1]}" if lines else ""
        return UserError(
            f"The plugin {self.file_name} failed{where}: {type(error).__name__}: {error}"
        )


@cache
def _run(plugin: Plugin) -> dict[str, Any]:
    namespace: dict[str, Any] = {"__name__": __name__}
    try:
        exec(compile(plugin.source, plugin.file_name, "exec"), namespace)
    except Exception as error:
        raise plugin.blame(error) from error
    return namespace
