"""PASCAL VOC: one XML file for each image. A box's width is xmax - xmin."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from spml_core.datasets.formats.other_tools import refuse_other_tool
from spml_core.datasets.formats.part import Part, Source, numbered, rows_by_subset
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.parsing.values import as_number, as_text, ids_from_names, stem, subset_named
from spml_core.datasets.photo_search import index_photos
from spml_core.errors import UserError

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DECLARED_ENCODING = re.compile(r"(?i)<\?xml[^>]*encoding=[\"'](?!utf|uni|\w*-?ascii)([\w-]+)")


class Sheet(NamedTuple):
    """What one XML file says."""

    path: Path
    file_name: str
    size: tuple[float, ...]
    objects: list[tuple[str, list[float]]]  # class and corners


def find(source: Source) -> list[Path]:
    files = source.starting_with("<", ".xml")
    if not source.path.is_dir():
        return files or source.files(".xml")
    is_voc = any(re.search(r"<annotation\b", source.loader.head(file), re.I) for file in files)
    return files if is_voc else []


def read(source: Source, files: list[Path]) -> list[Part]:
    roots = ((file, _parse(source.loader, file)) for file in files)
    sheets = [_sheet(file, root) for file, root in roots if root.tag == "annotation"]
    if not sheets:
        raise UserError(
            f"{files[0].name} is not PASCAL VOC XML: it has no <annotation> at its top. "
            "Choose the annotation file, or the dataset's folder."
        )
    source.loader.count(len(files) - len(sheets), "XML file", "skipped (not PASCAL VOC)")
    sheets = _named_as_photographs(source, sheets)
    return [
        _part(source, subset, [sheets[row] for row in rows])
        for subset, rows in _subsets(source, sheets).items()
    ]


def _parse(loader: Loader, path: Path) -> Element:
    declared = _DECLARED_ENCODING.match(loader.head(path, 256))
    text = loader.read_text(path, declared[1] if declared else None)
    try:
        root: Element = ElementTree.fromstring(text.lstrip())
    except (DefusedXmlException, ParseError) as error:
        raise UserError(
            f"{path.name} is truncated, is not valid XML, or declares entities, which are never "
            f"expanded ({error}). Mend it, or export it again."
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    refuse_other_tool(path, {f"<{root.tag}>"})
    return root


def _sheet(path: Path, root: Element) -> Sheet:
    # An object's <part>s have names and boxes too, but are no objects.
    objects = [(as_text(item.findtext("name")), _corners(item)) for item in root.iter("object")]
    size = tuple(as_number(root.findtext(f"size/{side}")) for side in ("width", "height"))
    return Sheet(path, as_text(root.findtext("filename")), size, objects)


def _corners(element: Element) -> list[float]:
    return [as_number(element.findtext(f"bndbox/{corner}")) for corner in _CORNERS]


def _named_as_photographs(source: Source, sheets: list[Sheet]) -> list[Sheet]:
    """Renaming files leaves <filename> behind, so a photograph named as the XML file wins."""
    index = index_photos(source, [sheet.file_name for sheet in sheets])
    uses = Counter((sheet.path.parent, sheet.file_name) for sheet in sheets)
    named, stale = [], []
    for sheet in sheets:
        name = sheet.file_name
        if stem(name) != (own := sheet.path.stem):
            photos, _ = index.best(own, sheet.path.parent, None)
            if photos or not name or uses[sheet.path.parent, name] > 1:
                name = Path(photos[0]).name if photos else own
                stale.append(name)
        named.append(sheet._replace(file_name=name))
    source.loader.count(stale, "image", "matched by XML name, as <filename> is stale or absent")
    return named


def _subsets(source: Source, sheets: list[Sheet]) -> dict[str | None, list[int]]:
    """By the lists in ImageSets/Main if there are any, or else by folder."""
    lists = {
        file.stem.lower(): file
        for file in source.files(".txt")
        if file.parent.match("ImageSets/Main")
        and re.fullmatch("default|train(ing|val)?|val(id|idation)?|test", file.stem.lower())
    }
    if "train" in lists:
        lists.pop("trainval", None)
    elif "trainval" in lists:
        lists.pop("val", None)
    members: dict[str | None, set[str]] = {}
    for name, file in lists.items():
        lines = source.loader.read_text(file).splitlines()
        members.setdefault(subset_named(name) or "train", set()).update(
            map(stem, map(as_text, lines))
        )
    groups = {
        subset: [row for row, sheet in enumerate(sheets) if as_text(sheet.path.stem) in stems]
        for subset, stems in members.items()
    }
    if not (listed := {row for rows in groups.values() for row in rows}):
        return rows_by_subset([subset_named(Path(source.name_of(s.path)).parent) for s in sheets])
    source.loader.count(len(sheets) - len(listed), "image", "in no list of ImageSets/Main left out")
    return {subset: rows for subset, rows in groups.items() if rows}


def _part(source: Source, subset: str | None, sheets: list[Sheet]) -> Part:
    objects = [(row, *found) for row, sheet in enumerate(sheets) for found in sheet.objects]
    nameless = [sheets[row].path.name for row, name, _ in objects if not name]
    source.loader.count(nameless, "object", "without a name skipped")
    objects = [(row, name, box) for row, name, box in objects if name]
    classes, label = numbered([name for _, name, _ in objects])
    corners = np.array([box for _, _, box in objects]).reshape(-1, 4)
    file_names = [sheet.file_name for sheet in sheets]
    if len(set(file_names)) < len(file_names):  # the same names in several folders
        folders = [Path(source.name_of(sheet.path)).parent for sheet in sheets]
        file_names = [(up / name).as_posix() for up, name in zip(folders, file_names, strict=True)]
    return Part(
        name=source.subset_title(subset),
        folder=sheets[0].path.parent,
        subset=subset,
        classes=classes,
        image_ids=ids_from_names(file_names),
        file_names=file_names,
        image=np.array([row for row, _, _ in objects]),
        label=label,
        declared=False,
        xywh=np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]),
        sizes=np.array([sheet.size for sheet in sheets]),
    )
