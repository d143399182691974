"""A key for a function or object in a notebook, which changes when what it does may have."""

import re
import sys
from functools import partial
from types import CodeType, FunctionType, ModuleType

import numpy as np

from spml_core.arrays import digest


def object_key(value: object) -> str:
    """Covers the user's code, and the values that it holds or names. Libraries count by name."""
    return digest(_described(value, []))


def _described(value: object, within: list[object]) -> object:
    def parts(*values: object) -> list[object]:
        return [_described(each, [*within, value]) for each in values]

    if any(value is outer for outer in within):
        return "itself"
    match value:
        case np.ndarray() if value.dtype != object:
            return digest(value)
        case object() if hasattr(value, "data_ptr") and not isinstance(value, type):  # a tensor
            return digest(np.array(value.tolist()))  # type: ignore[attr-defined]
        case dict():
            return parts(*value.items())
        case list() | tuple():
            return parts(*value)
        case set() | frozenset():
            return sorted(map(digest, parts(*value)))
        case staticmethod() | classmethod():
            return parts(value.__func__)
        case property():
            return parts(value.fget)
        case partial():
            return parts(value.func, value.args, value.keywords)
        case CodeType():
            return [value.co_code.hex(), value.co_names, *parts(*value.co_consts)]
        case FunctionType() if _is_users(value.__module__):
            named = {
                n: value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__
            }
            held = [cell.cell_contents for cell in value.__closure__ or ()]
            return parts(value.__code__, value.__defaults__, value.__kwdefaults__, held, named)
        case type() if _is_users(value.__module__):
            own = {n: v for n, v in vars(value).items() if callable(v) or not n.startswith("__")}
            return parts(value.__bases__, own)
        case FunctionType() | type():
            return f"{value.__module__}.{value.__qualname__}"
        case ModuleType():
            return value.__name__
        case object() if hasattr(value, "__dict__"):
            return parts(type(value), vars(value))
    return repr(value)  # an address in it only means that a later process trains again


def _names(code: CodeType) -> list[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return sorted({*code.co_names}.union(*inner))


def _is_users(module: str | None) -> bool:
    top = (module or "").partition(".")[0]
    file = getattr(sys.modules.get(top), "__file__", None) or ""
    library = top in sys.stdlib_module_names or re.search("(site|dist)-packages", file)
    return top == "__main__" or not (library or top == "spml_core")
