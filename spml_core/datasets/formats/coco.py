"""COCO JSON, and LVIS, which is written the same way."""

import math
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from spml_core.arrays import Floats, Ints
from spml_core.datasets.formats import masks
from spml_core.datasets.formats.coco_records import Annotation, Image, Records, read_records
from spml_core.datasets.formats.part import Part, Source
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.parsing.values import as_id, as_number, as_text
from spml_core.errors import UserError
from spml_core.text import listed

_NO_BOX = (math.nan,) * 4
_COCO_KEYS = re.compile(r'"(images|licenses)"\s*:\s*\[|"(image_id|iscrowd|synset)"')
_OTHER_TASKS = re.compile(r"caption|keypoints|panoptic|stuff_|image_info|click|spotting")


def find(source: Source) -> list[Path]:
    files = source.starting_with("{[", ".json")
    if not source.path.is_dir():
        return files or source.files(".json")
    return [file for file in files if _is_instances(file.name.lower(), source.loader.head(file))]


def _is_instances(name: str, head: str) -> bool:
    looks_right = "instances" in name or (head.startswith("{") and _COCO_KEYS.search(head))
    return bool(looks_right) and not _OTHER_TASKS.search(name)


def read(source: Source, files: list[Path]) -> list[Part]:
    chosen = source.one_file_per_subset(files)
    return [_read_file(source, file, subset) for subset, file in chosen.items()]


def _read_file(source: Source, path: Path, subset: str | None) -> Part:
    loader, name = source.loader, source.name_of(path)
    records = read_records(loader, path)
    _refuse_other_tasks(name, records)
    if any(image.not_exhaustive_category_ids for image in records.images):
        loader.note(
            "LVIS is not exhaustively annotated: a class may be in an image without a label, "
            "so class probabilities and scores are biased."
        )
    images = _images_by_id(loader, name, records.images)
    class_ids = _class_names_by_id(loader, name, records)
    annotations = _without_repeats(loader, name, records.annotations)

    label = _places([record.category_id for record in annotations], list(class_ids))
    if (label < 0).any():
        _refuse_unknown_categories(name, [annotations[i] for i in np.flatnonzero(label < 0)])
    image = _places([record.image_id for record in annotations], list(images))
    if (strays := np.flatnonzero(image < 0)).size:
        if len(strays) == len(annotations):
            raise UserError(
                f"No annotation in {name} has the image_id of one of its images. Export it again."
            )
        loader.count(len(strays), "annotation", f"in {name} skipped (image_id is not in images)")
        annotations = [annotations[i] for i in np.flatnonzero(image >= 0)]
        image, label = image[image >= 0], label[image >= 0]

    xywh, mask_area = _geometry(loader, name, annotations)
    sizes = [(as_number(record.width), as_number(record.height)) for record in images.values()]
    file_names = [_file_name(record) for record in images.values()]
    return Part(
        *(name, path.parent, subset, list(class_ids.values()), list(images), file_names),
        *(image, label, xywh, mask_area),
        sizes=np.array(sizes),
        class_ids=class_ids,
    )


def _refuse_other_tasks(name: str, records: Records) -> None:
    choose = "Choose the instances file, such as instances_train2017.json."
    if not records.images:
        raise UserError(f"{name} lists no images. Export it again.")
    if not records.annotations:
        return
    first = records.annotations[0]
    if first.segments_info:
        raise UserError(f"{name} is a panoptic file (it has segments_info). {choose}")
    if all(record.caption is not None and record.bbox is None for record in records.annotations):
        raise UserError(
            f"{name} is a captions file: it has no boxes or classes. {choose} "
            "Captions go beside it.",
            command="--captions",
        )


def _file_name(image: Image) -> str:
    """LVIS has only an address. It is never fetched: its last two parts name the file."""
    from_address = image.coco_url and not image.file_name
    name = "/".join(str(image.coco_url).split("/")[-2:]) if from_address else image.file_name
    return as_text(name) or as_id(image.id)


def _images_by_id(loader: Loader, name: str, records: list[Image]) -> dict[str, Image]:
    images: dict[str, Image] = {}
    for record in records:
        if not (image_id := as_id(record.id)):
            raise UserError(
                f"The image {_file_name(record)!r} in {name} has no id. Give every image one."
            )
        first = images.setdefault(image_id, record)
        if first is not record and _file_name(first) != _file_name(record):
            raise UserError(
                f"{name} has a duplicate image id {image_id} ({_file_name(first)} and "
                f"{_file_name(record)}), so its boxes could belong to either. "
                "Give each image its own id."
            )
    loader.count(len(records) - len(images), "repeated image record", f"in {name} skipped")
    return images


def _class_names_by_id(loader: Loader, name: str, records: Records) -> dict[str, str]:
    if records.annotations and not records.categories:
        raise UserError(
            f"{name} has no categories, so its classes have no names. "
            "Add a 'categories' list with each id and name."
        )
    names: dict[str, str] = {}
    for category in records.categories:
        class_id, class_name = as_id(category.id), as_text(category.name)
        if not class_id:
            raise UserError(f"The category {class_name!r} in {name} has no id. Give it one.")
        if not class_name:
            class_name = f"category {class_id}"
            loader.note(f"Category {class_id} of {name} has no name, and is called {class_name!r}.")
        if names.setdefault(class_id, class_name) != class_name:
            raise UserError(
                f"{name} has a duplicate category id {class_id} ({names[class_id]} and "
                f"{class_name}). Give each category its own id."
            )
    if all(re.fullmatch(r"-?\d{1,18}", class_id) for class_id in names):
        return dict(sorted(names.items(), key=lambda item: int(item[0])))
    return names


def _without_repeats(loader: Loader, name: str, records: list[Annotation]) -> list[Annotation]:
    """Merged files repeat ids, which does no harm. A whole record twice is one object."""
    ids = [record.id if type(record.id) is int else as_id(record.id) for record in records]
    if len(set(ids)) == len(ids):
        return records
    first: dict[object, Annotation] = {}
    for place, (key, record) in enumerate(zip(ids, records, strict=True)):
        content = (record.image_id, record.category_id, record.bbox or bytes(record.segmentation))
        first.setdefault(place if key == "" else (key, repr(content)), record)
    loader.count(len(records) - len(first), "repeated annotation record", f"in {name} skipped")
    return list(first.values())


def _places(values: list[Any], ids: list[str]) -> Ints:
    """Where each value is among the ids, or -1."""
    place = {key: index for index, key in enumerate(ids)}
    return np.array([place.get(as_id(value), -1) for value in values], dtype=np.int64)


def _refuse_unknown_categories(name: str, records: list[Annotation]) -> None:
    examples = {as_id(record.category_id) or "null": record.id for record in reversed(records)}
    unknown = [
        value if where is None else f"{value} (annotation {as_id(where)})"
        for value, where in reversed(examples.items())
    ]
    raise UserError(
        f"In {name}, category_id {listed(unknown)} {'is' if len(unknown) == 1 else 'are'} not in "
        "categories. Add the missing categories, or remove those annotations."
    )


def _geometry(
    loader: Loader, name: str, records: list[Annotation]
) -> tuple[Floats | None, Floats | None]:
    """Boxes and mask areas. Either is None where the file has none."""
    xywh = _boxes([record.bbox for record in records])
    masked = np.array([masks.has_mask(record.segmentation) for record in records], dtype=bool)
    if not masked.any():
        return (xywh if any(record.bbox for record in records) or not records else None), None

    area = np.array([as_number(record.area) for record in records])
    area[~(np.isfinite(area) & (area >= 0))] = np.nan
    boxless = np.asarray(np.isnan(xywh).any(axis=1) | ~xywh.any(axis=1))
    derived: Counter[str] = Counter()
    for index in np.flatnonzero(masked & (boxless | np.isnan(area))):
        shape = masks.measure(records[index].segmentation)
        if boxless[index] and shape.kind:
            xywh[index] = shape.xywh
            derived[shape.kind] += 1
        if np.isnan(area[index]):
            area[index] = shape.area
    for kind, count in derived.items():
        loader.count(count, "box", f"derived from {kind} in {name}")
    from_box = ~masked | np.isnan(area)
    loader.count(int(from_box.sum()), "object", f"without a mask in {name} given the box's area")
    return xywh, np.where(from_box, np.abs(xywh[:, 2] * xywh[:, 3]), area)


def _boxes(values: list[Any]) -> Floats:
    with suppress(ValueError, TypeError, OverflowError):
        return np.array(values, dtype=float).reshape(len(values), 4)
    return np.array([_box(value) for value in values], dtype=float).reshape(-1, 4)


def _box(value: Any) -> tuple[float, ...]:
    if isinstance(value, str):
        value = re.split(r"[\s,;]+", value.strip("[]() "))
    elif isinstance(value, dict):
        spellings = (("x", "left"), ("y", "top"), ("w", "width"), ("h", "height"))
        value = [value.get(short, value.get(long)) for short, long in spellings]
    elif isinstance(value, tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, tuple | list) and len(value) == 4:
        return tuple(map(as_number, value))
    return _NO_BOX
