"""Which label file belongs to which photograph, and to which subset.

Both go by a file's *place*: its path without the suffix and without `images` or `labels`.
The paths in data.yaml are often another computer's, so they are matched and never followed.
"""

import os
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from spml_core.errors import UserError
from spml_core.readers.formats.yolo_config import Config
from spml_core.readers.parsing.values import as_text, as_uploaded, base_name, subset_named
from spml_core.readers.parts.part import Source, rows_by_subset
from spml_core.readers.parts.photo_search import index_photos

_NEUTRAL = ("", ".", "..", "images", "labels", "jpegimages")


class Item(NamedTuple):
    place: str
    photo: str
    labels: Path | None


def pair_up(source: Source, label_files: list[Path]) -> list[Item]:
    index = index_photos(source)
    photos = sorted(photo for photos in index.by_name.values() for photo in photos)
    places = [_file_place(os.path.relpath(p, source.images or source.folder)) for p in photos]
    by_place = {_file_place(source.name_of(file)): file for file in label_files}

    # What is left over on both sides is paired by name alone, where the name is unique.
    spare = {place: _last(place) for place in by_place.keys() - set(places)}
    lonely = Counter(_last(place) for place in places if place not in by_place)
    rivals = Counter(spare.values())
    by_name = {name: place for place, name in spare.items() if rivals[name] == lonely[name] == 1}
    places = [place if place in by_place else by_name.get(_last(place), place) for place in places]

    items = [
        Item(place, photo, by_place.get(place)) for place, photo in zip(places, photos, strict=True)
    ]
    if not any(item.labels for item in items):
        raise UserError(
            f"No label file of {source.path.name} has a photograph of the same name, and YOLO "
            "boxes need its size. Export with the images, or name their folder.",
            command="--images",
        )
    orphans = sorted(source.name_of(by_place[place]) for place in by_place.keys() - set(places))
    source.loader.count(orphans, "label file", "with no image skipped")
    return items


def divide(source: Source, config: Config, items: list[Item]) -> dict[str | None, list[Item]]:
    """By data.yaml if its paths lead anywhere, or else by the folders' names."""
    groups: dict[str | None, set[int]] = {
        subset: {row for entry in entries for row in _rows_in(source, entry, items)}
        for subset, entries in config.subsets.items()
    }
    listed = {row for rows in groups.values() for row in rows}
    for subset, entries in config.subsets.items():
        if not any(map(_place, entries)):  # plain `images`: whatever no other subset has
            groups[subset] = set(range(len(items))) - listed
    if listed := {row for rows in groups.values() for row in rows}:
        absent = [str(subset) for subset, rows in groups.items() if not rows]
        source.loader.count(absent, "subset", "named in the YAML file and not found")
        source.loader.count(len(items) - len(listed), "image", "in none of its subsets left out")
    else:
        named = [subset_named(item.place.rpartition("/")[0]) for item in items]
        groups = {subset: set(rows) for subset, rows in rows_by_subset(named).items()}
    return {subset: [items[row] for row in sorted(rows)] for subset, rows in groups.items() if rows}


def _rows_in(source: Source, entry: str, items: list[Item]) -> list[int]:
    """The items in a folder or list of images, dropping leading folders until some are."""
    if entry.lower().endswith(".txt"):
        lists = [file for file in source.files(".txt") if file.name == base_name(entry)]
        lines = source.loader.read_text(lists[0]).splitlines() if lists else []
        known = {tail: row for row, item in enumerate(items) for tail in _tails(item.place)[1:]}
        known |= {item.place: row for row, item in enumerate(items)}
        tails = ([tail for tail in _tails(_file_place(line)) if tail in known] for line in lines)
        return [known[found[0]] for found in tails if found]
    for tail in _tails(_place(entry)):
        for matches in (str.startswith, str.__contains__):
            if rows := [
                row for row, item in enumerate(items) if matches(f"/{item.place}", f"/{tail}/")
            ]:
                return rows
    return []


def _place(path: str) -> str:
    parts = as_text(path).casefold().replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in _NEUTRAL)


def _file_place(path: str) -> str:
    return re.sub(r"\.\w+$", "", _place(path))


def _last(place: str) -> str:
    return as_uploaded(base_name(place))


def _tails(place: str) -> list[str]:
    """'a/b/c', 'b/c', 'c'."""
    parts = place.split("/") if place else []
    return ["/".join(parts[start:]) for start in range(len(parts))]
