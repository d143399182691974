"""Ids, numbers and names, whichever way a file spells them."""

import math
import re
import unicodedata

from spml_core.readers.limits import SUFFIXES

_INVISIBLE = str.maketrans({"\xa0": " ", "\u3000": " ", "\u200b": "", "\ufeff": ""})
_WHOLE_NUMBER = re.compile(r"(\d+)[.,]0+")
_SUBSET = re.compile(
    r"(?<![a-z])(?:(train)(?:ing|val)?|(val)(?:id|idation)?|(test)(?:ing)?)(?![a-z])"
)


def as_text(value: object) -> str:
    """One spelling for a name, whatever its spaces and the form of its accents."""
    text = "" if value is None else str(value)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_INVISIBLE)
    return text.strip(" \t\r\n\0")


def as_id(value: object) -> str:
    """One spelling for 7, 7.0, '7' and '7.0'."""
    if type(value) is int:
        return str(value)
    text = as_text(value)
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def as_number(value: object) -> float:
    """NaN for whatever is not a number."""
    if type(value) is float:
        return value
    if isinstance(value, bool) or not isinstance(value, (int, str)):
        return math.nan
    try:
        return float(value.replace(",", ".") if isinstance(value, str) else value)
    except (ValueError, OverflowError):
        return math.nan


def as_box(value: object) -> tuple[float, ...]:
    """Four numbers from a list, a text or a record of x, y, width and height; else NaN."""
    if isinstance(value, str):
        value = re.split(r"[\s,;]+", value.strip("[]() "))
    elif isinstance(value, dict):
        spellings = (("x", "left"), ("y", "top"), ("w", "width"), ("h", "height"))
        value = [value.get(short, value.get(long)) for short, long in spellings]
    elif isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, tuple | list) and len(value) == 4:
        return tuple(map(as_number, value))
    return (math.nan,) * 4


def folder_of(file_name: str) -> str:
    """What comes before `base_name`, with forward slashes."""
    return file_name.replace("\\", "/").rpartition("/")[0]


def base_name(file_name: str) -> str:
    """The last part of a path from any computer."""
    return file_name.replace("\\", "/").rpartition("/")[2]


def is_photo_name(text: str) -> bool:
    """Also an address with a query, such as a signed link."""
    return text.partition("?")[0].lower().endswith(SUFFIXES)


def stem(file_name: str) -> str:
    """The base name without a photograph's suffix."""
    name = base_name(file_name)
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name


def as_uploaded(name: str) -> str:
    """Without the hash that Label Studio puts before a file's name."""
    return re.sub(r"^[0-9a-f]{8}(-|__)", "", name)


def ids_from_names(file_names: list[str]) -> list[str]:
    """Ids for a format without any: the stems, or the whole names if stems repeat."""
    stems = [stem(name) for name in file_names]
    return stems if len(set(stems)) == len(stems) else file_names


def subset_named(path: object) -> str | None:
    """'train', 'val' or 'test', if a path says so. The last mention counts."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(path)).lower()
    mentions = _SUBSET.findall(words)
    return "".join(mentions[-1]) if mentions else None
