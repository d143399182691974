"""Parsing JSON, JSON Lines and XML, with one limit on nesting that also applies to YAML.

XML entities are never expanded.
"""

import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from spml_core.errors import UserError
from spml_core.readers.limits import NESTING
from spml_core.readers.parsing.loader import Loader

_COCO = re.compile(r'(?i)"images"\s*:|"bbox"')
# A list of records, a record on each line, file names as keys, or FiftyOne's two layouts.
_TABLE = re.compile(r'(?i)^\[\s*\{|\}\s*\n\{|^\{\s*"[^"]*\.\w{3,4}"\s*:|"(labels|samples)"\s*:')


# Files that say UTF-8 or UTF-16 are often saved otherwise, so those are detected.
_DECLARED_ENCODING = re.compile(r"(?i)<\?xml[^>]*encoding=[\"'](?!utf|uni|\w*-?ascii)([\w-]+)")


_STRUCTURE = b'[]{}"'
_ESCAPES = b"\\/bfnrtu"


def read_json(loader: Loader, path: Path) -> Any:
    """Parse a JSON file. A file with one record on each line gives the list of those records."""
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
    """Whether a file that starts with this text lists labels by image, and is not COCO JSON."""
    return bool(_TABLE.search(head)) and not _COCO.search(head)


def flat_records(value: Any) -> list[Any]:
    """The records of a list, of lists within a list, or of a mapping from ids to records."""
    if isinstance(value, dict):
        value = [{"id": k} | item if isinstance(item, dict) else item for k, item in value.items()]
    records = value if isinstance(value, list) else [] if value is None else [value]
    while any(isinstance(item, list) for item in records):
        records = [one for item in records for one in (item if isinstance(item, list) else [item])]
    return records


def read_xml(loader: Loader, path: Path) -> Element:
    """Read an XML file. Its tags are given in lower case, without their namespace."""
    declared = _DECLARED_ENCODING.match(loader.head(path, 256))
    return parse_xml(loader.read_text(path, declared[1] if declared else None), path.name)


def parse_xml(text: str, name: str) -> Element:
    """As `read_xml`, for text that is part of the file `name`."""
    try:
        root: Element = ElementTree.fromstring(text.lstrip())
    except (DefusedXmlException, ParseError) as error:
        raise UserError(
            f"{name} is truncated, is not valid XML, or declares entities, which are never "
            f"expanded ({error}). Correct it, or export it again."
        ) from error
    check_depth(root, iter, name)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def too_deep(name: str) -> UserError:
    return UserError(
        f"{name} is nested more than {NESTING} levels deep, which is the greatest depth that is "
        "read. Check that it is the right file, or export it again."
    )


def check_json_depth(text: bytes, name: str) -> None:
    """Counts the brackets outside strings, which is far quicker than walking the parsed values."""
    if len(text) <= NESTING:
        return
    marks = _only(re.sub(rb"\\.", b"", _only(text, _STRUCTURE + _ESCAPES)), _STRUCTURE)
    brackets = np.frombuffer(re.sub(rb'"[^"]*"?', b"", marks.replace(b'""', b"")), np.uint8)
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > NESTING:
        raise too_deep(name)


def check_depth(root: Any, children: Callable[[Any], Iterable[Any]], name: str) -> None:
    """Walks level by level. A node that YAML's aliases repeat is visited once on each."""
    level = [root]
    for _ in range(NESTING):
        level = list({id(child): child for node in level for child in children(node)}.values())
        if not level:
            return
    raise too_deep(name)


def _only(text: bytes, kept: bytes) -> bytes:
    return text.translate(None, bytes(range(256)).translate(None, kept))
