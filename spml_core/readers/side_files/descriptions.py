"""The user's other words for classes, which a backbone reads in place of their names."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from spml_core.errors import UserError, look_up
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.tables import CLASS, read_table, with_columns
from spml_core.readers.side_files.matching import class_places

_CLASS = f"{CLASS} name"
_DESCRIPTION = "description descriptions readas prompt phrase text"


def read_descriptions(path: Path) -> list[tuple[str, str]]:
    """The class and description of each row."""
    table = read_table(Loader(), path, with_columns(_CLASS, _DESCRIPTION), "class and description")
    return list(zip(table.texts(_CLASS), table.texts(_DESCRIPTION), strict=True))


def match_descriptions(pairs: Iterable[tuple[str, str]], classes: Sequence[str]) -> dict[str, str]:
    """By the dataset's own names and in their order, without those that change nothing."""
    typed = [(str(name), " ".join(str(text or "").split())) for name, text in pairs]
    typed = [(name, text) for name, text in typed if text]
    given: dict[int, str] = {}
    for (name, text), place in zip(
        typed, class_places(classes, (n for n, _ in typed)), strict=True
    ):
        if place < 0:
            look_up("described class", name, dict.fromkeys(classes))
        if given.setdefault(place, text) != text:
            raise UserError(f"The class {name!r} has two descriptions. Keep one.")
    return {
        classes[place]: given[place] for place in sorted(given) if given[place] != classes[place]
    }
