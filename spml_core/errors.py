"""The one error that users are meant to see."""

import difflib
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class UserError(ValueError):
    """Something the user can put right. The message names the cause and the remedy.

    `command` is the flag or command for that remedy. A page shows `message` without it.
    """

    def __init__(self, *args: object, command: str = "") -> None:
        super().__init__(*args)
        self.message, self.command = super().__str__(), command

    def __str__(self) -> str:
        return f"{self.message.rstrip('.')} ({self.command})." if self.command else self.message


def look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    """Return `known[name]`, or say which names there are."""
    if name in known:
        return known[name]
    close = difflib.get_close_matches(name, list(known), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    names = ", ".join(list(known)[:20]) + (", ..." if len(known) > 20 else "")
    choices = f" Choose from: {names}." if known else " There are none yet."
    raise UserError(f"Unknown {kind} {name!r}.{hint}{choices}")
