"""JSON, and JSON Lines."""

import json
import re
from pathlib import Path
from typing import Any

from spml_core.errors import UserError
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.nesting import check_json_depth, too_deep

_COCO = re.compile(r'(?i)"images"\s*:|"bbox"')
# A list of records, a record on each line, file names as keys, or FiftyOne's two layouts.
_TABLE = re.compile(r'(?i)^\[\s*\{|\}\s*\n\{|^\{\s*"[^"]*\.\w{3,4}"\s*:|"(labels|samples)"\s*:')


def read_json(loader: Loader, path: Path) -> Any:
    """A file with a record on each line gives their list."""
    text = loader.read_text(path).strip()
    lines = [line.strip() for line in text.split("\n") if line.strip()]
    if len(lines) > 1 and all(line[0] + line[-1] == "{}" for line in lines):
        text = "[" + ",\n".join(lines) + "]"
    try:
        value = json.loads(text, strict=False)
    except RecursionError as error:
        raise too_deep(path.name) from error
    except ValueError as error:
        cause = f"is truncated or not valid JSON ({error}; it starts {text[:30]!r})"
        raise UserError(f"{path.name} {cause if text else 'is empty'}. Export it again.") from error
    check_json_depth(text.encode(errors="replace"), path.name)
    return value


def holds_json_table(head: str) -> bool:
    """Whether a file that starts so has labels by image, and is not laid out as COCO is."""
    return bool(_TABLE.search(head)) and not _COCO.search(head)


def flat_records(value: Any) -> list[Any]:
    """The records of a list, of lists within a list, or of a mapping from ids to records."""
    if isinstance(value, dict):
        value = [{"id": k} | item if isinstance(item, dict) else item for k, item in value.items()]
    records = value if isinstance(value, list) else [] if value is None else [value]
    while any(isinstance(item, list) for item in records):
        records = [one for item in records for one in (item if isinstance(item, list) else [item])]
    return records
