"""JSON by the fast path where a file is regular, and by a forgiving one where it is not."""

import json
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from spml_core.datasets import limits
from spml_core.datasets.parsing.loader import Loader
from spml_core.errors import UserError

T = TypeVar("T")


def read_json(loader: Loader, path: Path) -> Any:
    data = loader.read_bytes(path)
    return parse_regular(data, object) or parse_json(loader, path, data)


def parse_regular(data: bytes, shape: type[T]) -> T | None:
    """Only the fields that `shape` names are built. None if the file does not fit it."""
    try:
        start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
        return msgspec.json.decode(memoryview(data)[start:], type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None


def parse_json(loader: Loader, path: Path, data: bytes) -> Any:
    """Any encoding, NaN, and one record to a line."""
    text = loader.decode(data, path).strip()
    if not text:
        raise UserError(f"{path.name} is empty. Export it again.")
    if text[0] == "<":
        raise UserError(f"{path.name} holds HTML or XML, not JSON. Download or export it again.")
    if text[0] in "{[" and text[-1] not in "}]":  # saves parsing a large file to find that out
        raise UserError(f"{path.name} is truncated: its JSON ends early. Export or copy it again.")
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    try:
        while position < len(text):
            value, position = decoder.raw_decode(text, position)
            values.append(value)
            while position < len(text) and text[position].isspace():
                position += 1
    except json.JSONDecodeError as error:
        cut_short = error.pos >= len(text) - 5 or error.msg.startswith("Unterminated")
        cause = "is truncated: its JSON ends early" if cut_short else "is not valid JSON"
        raise UserError(
            f"{path.name} {cause} (line {error.lineno}, column {error.colno}: {error.msg}). "
            "Export or copy it again."
        ) from error
    except RecursionError as error:
        raise too_deep(path) from error
    except ValueError as error:
        raise UserError(f"{path.name} holds a number too long to read. Export it again.") from error
    return values[0] if len(values) == 1 else values


def too_deep(path: Path) -> UserError:
    return UserError(
        f"{path.name} is nested too deeply (the limit is {limits.NESTING} levels). "
        "No annotation format needs that: export it again."
    )


def flat_records(value: Any) -> list[Any]:
    """The records of a list, of lists within a list, or of a mapping from ids to records."""
    if isinstance(value, dict):
        return [
            record
            for key, item in value.items()
            for record in ([{"id": key} | item] if isinstance(item, dict) else flat_records([item]))
        ]
    records, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list):
            waiting.extend(reversed(item))
        else:
            records.append(item)
    return records if value is not None else []
