"""The error and the warning that are meant for users."""

import difflib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
_NO_MEMORY = "out of memory|allocate memory|not enough memory|bad_alloc"


class UserError(ValueError):
    """A problem that the user can fix. The message names the cause and the remedy.

    Attributes
    ----------
    message
        The text without any flag or command, as a page shows it.
    command
        The flag or command that applies the remedy, if there is one. `str(error)` includes it.
    """

    def __init__(self, *args: object, command: str = "") -> None:
        super().__init__(*args)
        self.message, self.command = super().__str__(), command

    def __str__(self) -> str:
        return f"{self.message.rstrip('.')} ({self.command})." if self.command else self.message


class Notice(UserWarning):
    """A warning about something that the user should know, although the work continues."""


@contextmanager
def explained() -> Iterator[None]:
    """Turn file errors and a lack of memory into a `UserError` that says what to do."""
    try:
        yield
    except OSError as error:
        if not error.filename:
            raise
        raise UserError(f"Cannot use {error.filename}: {error.strerror}.") from error
    except (MemoryError, RuntimeError) as error:
        # On the processor and on MPS, torch has no type of its own for this.
        if isinstance(error, RuntimeError) and not re.search(_NO_MEMORY, str(error)):
            raise
        raise UserError(
            "There is not enough memory for this. Finished work is kept. Close other programs, "
            "or use fewer images, smaller features or a smaller batch."
        ) from error


def look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    """Return `known[name]`, or raise a `UserError` that lists the choices and the closest match."""
    if name in known:
        return known[name]
    close = difflib.get_close_matches(name, list(known), n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    names = ", ".join(list(known)[:20]) + (", ..." if len(known) > 20 else "")
    choices = f" Choose from: {names}." if known else " There are none yet."
    raise UserError(f"Unknown {kind} {name!r}.{hint}{choices}")
