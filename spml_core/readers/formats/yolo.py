"""YOLO: a text file for each image, of lines `class x_centre y_centre width height` in
fractions of its size, or of a class and a polygon."""

import math
import os
import re
from collections import Counter
from pathlib import Path

import numpy as np

from spml_core.errors import UserError
from spml_core.readers.formats.masks import measure_polygons
from spml_core.readers.formats.yolo_config import NAME_LIST, YAML, Config, read_config
from spml_core.readers.formats.yolo_layout import Item, divide, pair_up
from spml_core.readers.parsing.values import as_id, as_number, ids_from_names
from spml_core.readers.parts.part import Part, Source
from spml_core.text import listed

_OTHER_TEXT = re.compile(r"train|val(id|idation)?|test|readme.*|licen[cs]e", re.IGNORECASE)
_LINE = re.compile(r"^\s*\d+(\.0+)?([ \t,;]+-?[\d.][\d.eE+-]*){4,}\s*$", re.MULTILINE)


def find(source: Source) -> list[Path]:
    """The files that name the classes, or else one label file."""
    if not source.path.is_dir():
        lists_photos = re.search(r"(?i)\.(jpe?g|png)\b", source.loader.head(source.path, 4096))
        is_table = source.path.suffix.lower() not in YAML and lists_photos  # labels.txt is either
        return [source.path] if _names_classes(source.path) and not is_table else []
    files = source.files(*YAML)
    files = [file for file in files if re.search(r"(?im)^\W*names\W*:", source.loader.head(file))]
    if not files:
        sample = next((file for file in source.files(".txt") if _has_boxes(source, file)), None)
        if sample is None:
            return []
        files = [file for file in source.files(".txt", ".names", ".labels") if _names_classes(file)]
        files = files or [sample]
    top = min(len(file.parts) for file in files)
    return [file for file in files if len(file.parts) == top]


def read(source: Source, files: list[Path]) -> list[Part]:
    configs = [read_config(source.loader, file) for file in files if _names_classes(file)]
    if any(config != configs[0] for config in configs):
        raise UserError(
            f"{source.path.name} holds several files that name different classes or subsets "
            f"({listed([source.name_of(file) for file in files])}). Name the one to use."
        )
    config = configs[0] if configs else Config()
    if not config.names:
        source.loader.note("No data.yaml or classes.txt names the classes, so they are numbered.")
    title = source.subset_title
    source = Source(source.folder, source.loader, source.images)
    if not (label_files := _label_files(source)) and (images := source.images):
        # data.yaml is often kept apart from the data.
        source = Source(images.parent if images.name == "images" else images, source.loader)
        label_files = _label_files(source)
    if not label_files:
        raise UserError(
            f"There are no YOLO label files in or below {source.folder}. Put {files[0].name} in "
            "the folder that holds images/ and labels/, or name that folder.",
            command="--images",
        )
    groups = divide(source, config, pair_up(source, label_files))
    if len({tuple(items) for items in groups.values()}) == 1:  # `val` often repeats `train`
        groups = {None: next(iter(groups.values()))}
    return [_part(source, config, title(subset), subset, items) for subset, items in groups.items()]


def _names_classes(file: Path) -> bool:
    return file.suffix.lower() in YAML or bool(NAME_LIST.fullmatch(file.name))


def _has_boxes(source: Source, file: Path) -> bool:
    return bool(_LINE.search(source.loader.head(file, 4096)))


def _label_files(source: Source) -> list[Path]:
    """The text files of the folders that have boxes, without lists of images and the like."""
    texts = [file for file in source.files(".txt") if not _names_classes(file)]
    folders = {file.parent for file in texts if file.parent.name == "labels"}
    for file in texts:
        if file.parent not in folders and _has_boxes(source, file):
            folders.add(file.parent)
    texts = [file for file in texts if file.parent in folders]
    return [f for f in texts if not _OTHER_TEXT.fullmatch(f.stem) or _has_boxes(source, f)]


def _part(source: Source, config: Config, name: str, subset: str | None, items: list[Item]) -> Part:
    image, numbers, shapes, unreadable = [], [], [], []
    kinds: Counter[str] = Counter()
    for row, item in enumerate(items):
        if item.labels is None:
            continue
        for line, text in enumerate(source.loader.read_text(item.labels).splitlines(), start=1):
            if not (words := _words(text)):
                continue
            number, (kind, shape) = as_id(words[0]), _shape(words[1:], config)
            if not kind or not re.fullmatch(r"-?[0-9]{1,9}", number):
                unreadable.append(f"{source.name_of(item.labels)}, line {line}")
                continue
            if config.names and (number := str(int(number))) not in config.names:
                raise UserError(
                    f"{source.name_of(item.labels)}, line {line}, has class {number}, which is not "
                    f"among the {len(config.names)} names (they count from 0). Add its name."
                )
            image.append(row)
            numbers.append(number)
            shapes.append(shape)
            kinds[kind] += 1
    loader, table = source.loader, np.array(shapes).reshape(-1, 5)
    loader.count(unreadable, "line", "skipped (not a class number and a box)")
    loader.count(kinds["polygon"], "box", f"derived from polygons in {name}")
    loader.count(kinds["longer"], "box", f"read without the numbers after the fifth in {name}")
    unlabelled = sum(item.labels is None for item in items)
    loader.count(unlabelled, "image", f"without a label file in {name} taken to have no objects")
    if len(table) and np.median(table[:, 2:4].max(axis=1)) > 1.5:
        raise UserError(
            f"The boxes of {name} seem to be pixels, and YOLO's are fractions from 0 to 1. "
            "Divide them by each image's width and height."
        )
    names = config.names or {number: f"class {number}" for number in sorted(set(numbers), key=int)}
    place = {number: index for index, number in enumerate(names)}
    file_names = [Path(item.photo).name for item in items]
    if len(set(file_names)) < len(file_names):
        root = source.images or source.folder
        file_names = [os.path.relpath(item.photo, root) for item in items]
    return Part(
        *(name, source.folder, subset, [*names.values()], ids_from_names(file_names), file_names),
        image=np.array(image),
        label=np.array([place[number] for number in numbers]),
        xywh=table[:, :4],
        mask_area=table[:, 4] if kinds["polygon"] else None,
        relative=True,
        photos=[item.photo for item in items],
        class_ids=names,
        named=bool(config.names),
    )


def _words(line: str) -> list[str]:
    line = line.partition("#")[0]
    words = line.replace(";", " ").replace(", ", " ").split()
    return words[0].split(",") if len(words) == 1 else words


def _shape(words: list[str], config: Config) -> tuple[str, tuple[float, ...]]:
    """The kind of line ('' if unreadable), and its x, y, width, height and area."""
    values = [as_number(word) for word in words]
    if len(values) < 4 or not all(map(math.isfinite, values)):
        return "", ()
    if len(values) >= 6 and len(values) % 2 == 0 and not config.keypoints:
        polygon = measure_polygons(values)
        return "polygon", (*polygon.xywh, polygon.area)
    x, y, width, height = values[:4]
    box = (x - width / 2, y - height / 2, width, height, abs(width * height))
    return "box" if len(values) == 4 else "longer", box
