"""The lines of an import report."""

from collections.abc import Sequence
from typing import NamedTuple

from spml_core.errors import UserError
from spml_core.text import counted, listed


class Note(NamedTuple):
    text: str
    kind: str = ""  # "mapping": how labels were read; "search": untrue once photographs move
    command: str = ""  # the flag for what the text advises, which a page leaves out

    def __str__(self) -> str:
        return str(UserError(self.text, command=self.command))


def tally(things: int | Sequence[str], noun: str, outcome: str) -> str:
    """'2 boxes clipped.', with examples where `things` are names."""
    number, examples = (things, "") if isinstance(things, int) else (len(things), listed(things))
    plural = noun + "es" if noun.endswith(("x", "s")) else None
    return f"{counted(number, noun, plural)} {outcome}{examples and ': ' + examples}."
