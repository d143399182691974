"""The file that names a YOLO dataset's classes and subsets: data.yaml, or a plain list."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from spml_core.errors import UserError
from spml_core.readers.parsing.loader import Loader
from spml_core.readers.parsing.values import as_id, as_text, subset_named

YAML = (".yaml", ".yml")
NAME_LIST = re.compile(r"(_?classes|labels|labelmap)\.txt|.*\.(names|labels)", re.IGNORECASE)
_MOST_CHARACTERS = 1_000_000


@dataclass
class Config:
    names: dict[str, str] = field(default_factory=dict)  # by class number; none if unknown
    subsets: dict[str, list[str]] = field(default_factory=dict)  # folders or lists of images
    keypoints: bool = False


def read_config(loader: Loader, path: Path) -> Config:
    text = loader.read_text(path)
    if path.suffix.lower() not in YAML:
        return Config(_names(path, text.strip().splitlines()))
    document = _parse(path, text)
    fields = {str(k).lower(): v for k, v in document.items()} if isinstance(document, dict) else {}
    if not fields.get("names"):
        raise UserError(f"{path.name} has no 'names'. List the classes: names: [cat, dog].")
    config = Config(_names(path, fields["names"]), keypoints="kpt_shape" in fields)
    if isinstance(count := fields.get("nc"), str) and as_id(count) != str(len(config.names)):
        raise UserError(
            f"{path.name} says nc: {count} and has {len(config.names)} names, so the classes "
            "could be misnamed. Make the two agree."
        )
    for name, value in fields.items():
        places = value if isinstance(value, list) else [value]
        places = [
            place for place in places if isinstance(place, str) and place not in ("", "null", "~")
        ]
        if name.isalpha() and (subset := subset_named(name)) and places:
            config.subsets[subset] = places
    return config


def _parse(path: Path, text: str) -> Any:
    """BaseLoader builds only strings, lists and dicts, so a class called `no` stays a name."""
    if len(text) > _MOST_CHARACTERS:
        raise UserError(f"{path.name} is too large for a data.yaml. Choose the right file.")
    # Windows paths in double quotes, and tabs, are not YAML but are often written.
    text = re.sub(r'"([A-Za-z]:|\.+)\\[^"\n]*"', lambda path: path[0].replace("\\", "/"), text)
    try:
        return yaml.load(text.replace("\t", "  ").replace("\xa0", " "), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())[:160].replace('in "<unicode string>", ', "at ")
        raise UserError(f"{path.name} is not valid YAML ({cause}). Mend that line.") from error


def _names(path: Path, names: Any) -> dict[str, str]:
    names = dict(enumerate(names)) if isinstance(names, list) else names
    found = {as_id(key): name for key, name in names.items()} if isinstance(names, dict) else {}
    if not found or not all(
        re.fullmatch("[0-9]{1,9}", number) and isinstance(name, str)
        for number, name in found.items()
    ):
        raise UserError(
            f"The class names in {path.name} cannot be read. "
            "Write them as a list (names: [cat, dog]) or by number (0: cat)."
        )
    return {
        number: as_text(found[number]) or f"class {number}" for number in sorted(found, key=int)
    }
