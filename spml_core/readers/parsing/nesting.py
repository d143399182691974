"""One limit on nesting for JSON, YAML and XML, so that no reader can run out of stack."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from spml_core.errors import UserError
from spml_core.readers.limits import NESTING

_STRUCTURE = b'[]{}"'
_ESCAPES = b"\\/bfnrtu"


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
