"""The records of a COCO file. Polygons stay unparsed, which saves most of the time and memory."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from spml_core.errors import UserError
from spml_core.readers.formats.other_tools import refuse_other_tool
from spml_core.readers.parsing.json_files import flat_records, read_json
from spml_core.readers.parsing.loader import Loader


class Image(msgspec.Struct, gc=False):
    id: Any = None
    file_name: Any = None
    width: Any = None
    height: Any = None
    coco_url: Any = None
    not_exhaustive_category_ids: msgspec.Raw = msgspec.Raw()  # only LVIS has this


class Category(msgspec.Struct, gc=False):
    id: Any = None
    name: Any = None


class Annotation(msgspec.Struct, gc=False):
    id: Any = None
    image_id: Any = None
    category_id: Any = None
    bbox: tuple[Any, ...] | dict[str, Any] | str | float | bool | None = None
    area: Any = None
    segmentation: msgspec.Raw = msgspec.Raw()
    attributes: msgspec.Raw = msgspec.Raw()  # CVAT's
    caption: Any = None
    segments_info: msgspec.Raw = msgspec.Raw()


class Records(msgspec.Struct):
    images: list[Image]
    annotations: list[Annotation]
    categories: list[Category] = []


def read_records(loader: Loader, path: Path) -> Records:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(loader.read_bytes(path), type=Records)
    tidy = _tidy(loader, path, read_json(loader, path))
    try:
        return msgspec.json.decode(msgspec.json.encode(tidy), type=Records)
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path.name} holds an unreadable value ({error}). Export it again."
        ) from error


def _tidy(loader: Loader, path: Path, document: Any) -> dict[str, list[dict[str, Any]]]:
    """Lists of records, from wherever and however the document keeps them."""
    inner = list(document.values()) if isinstance(document, dict) else document
    if isinstance(inner, list) and not _is_coco(document):
        wrapped = [value for value in inner if _is_coco(value)]
        if len(wrapped) > 1:
            raise UserError(f"{path.name} holds several COCO datasets. Save each as its own file.")
        document = wrapped[0] if wrapped else document
    if not _is_coco(document):
        refuse_other_tool(
            path, document[0] if isinstance(document, list) and document else document
        )
        raise UserError(
            f"{path.name} is not a COCO file: it has no 'images' list. "
            "Choose a file with images, annotations and categories."
        )
    lists = {key.lower(): value for key, value in document.items()}
    if isinstance(names := lists.get("categories"), dict):  # {"1": "cat"}
        lists["categories"] = {
            key: value if isinstance(value, dict) else {"name": value}
            for key, value in names.items()
        }
    tidy = {}
    for key in ("images", "annotations", "categories"):
        records = flat_records(lists.get(key))
        tidy[key] = [record for record in records if isinstance(record, dict)]
        strays = len(records) - len(tidy[key])
        loader.count(strays, "item", f"of '{key}' in {path.name} skipped (not a record)")
    for image in tidy["images"]:  # some scripts keep each image's annotations inside it
        nested = [item for item in flat_records(image.get("annotations")) if isinstance(item, dict)]
        tidy["annotations"] += [{"image_id": image.get("id")} | item for item in nested]
    return tidy


def _is_coco(document: Any) -> bool:
    return isinstance(document, dict) and any(key.lower() == "images" for key in document)
