"""The values by which a cell says present, absent or unknown."""

import unicodedata
from collections.abc import Collection
from functools import lru_cache

from spml_core.readers.parsing.values import as_number

EMPTY = "empty"  # the mark of an empty cell
PRESENT = {"1", "true", "yes", "y", "x", "present", "positive", "wahr", "ja", "vrai", "oui"}
PRESENT |= set("✓✔☑✅●+")
ABSENT = {"0", "false", "no", "n", "absent", "negative", "falsch", "nein", "faux", "non"}
UNSURE = {"?", "unknown", "unsure", "uncertain"}
_BLANK = {"", "-", "na", "n/a", "nan", "null", "none", "#n/a", "<na>"}
KNOWN = PRESENT | ABSENT | UNSURE | {EMPTY, "-1"}


@lru_cache(maxsize=4096)
def mark(cell: str, as_written: bool = False) -> str:
    """One spelling for 1, 1.0 and 1,00; for TRUE and true; and for each kind of empty cell."""
    number = as_number(unicodedata.normalize("NFKC", cell).replace("−", "-"))
    if number.is_integer():
        return str(int(number))
    return EMPTY if cell.casefold() in _BLANK else cell if as_written else cell.casefold()


def only_marks(values: Collection[str]) -> bool:
    return all(mark(value) in KNOWN for value in values)
