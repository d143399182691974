"""What every command does around its own work."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from typer.core import TyperCommand

from spml_core.cli.common import guard_outputs, json_stream, tell
from spml_core.errors import Notice, UserError
from spml_core.workspace.files import Damaged
from spml_core.workspace.workspace import Workspace


class Command(TyperCommand):
    def invoke(self, context: Any) -> Any:
        if out := context.params.get("out"):
            guard_outputs(context, Path(out))
        with _notices(), _only_json() if context.params.get("as_json") else nullcontext():
            try:
                return super().invoke(context)
            except Damaged as error:
                _repair(error, context.params)
                return super().invoke(context)


def _repair(error: Damaged, given: dict[str, Any]) -> None:
    from spml_core.cli.jobs import CommandLab

    stores = Workspace().stores().values()
    store = next((each for each in stores if each.folder == error.path.parent), None)
    if store is None or store.file == error.path:
        raise error
    lab = CommandLab(given.get("plugin"), foreground=given.get("foreground", False))
    plan = lab.plan_repair(store.name)
    kind, _, key = error.path.stem.partition("-")
    if reason := plan.lost.get((kind, key)):
        raise UserError(f"The workspace's file {error.path} is missing or damaged. {reason}")
    lab.repair(store.name)


@contextmanager
def _only_json() -> Iterator[None]:
    """Whatever a plugin or a library prints goes to stderr."""
    json_stream.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        json_stream.pop()


@contextmanager
def _notices() -> Iterator[None]:
    """As one plain line each, and not as Python shows a warning."""
    with warnings.catch_warnings():
        as_python_does = warnings.showwarning

        def show(message: Warning | str, *details: Any, **named: Any) -> None:
            if isinstance(message, Notice):
                tell(f"Note: {message}")
            else:
                as_python_does(message, *details, **named)

        warnings.showwarning = show
        warnings.simplefilter("default", Notice)
        yield
