"""Every format that is read, in the order in which a folder is tried."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from spml_core.datasets.formats import box_table, coco, cole, tag_table, voc, yolo
from spml_core.datasets.formats.part import SUBSETS, Part, Source
from spml_core.errors import UserError


class Format(NamedTuple):
    title: str
    find: Callable[[Source], list[Path]]  # the source's files in this format, if any
    read: Callable[[Source, list[Path]], list[Part]]


FORMATS = {
    "coco": Format("COCO JSON", coco.find, coco.read),
    "cole": Format("Cole et al.'s arrays", cole.find, cole.read),
    "yolo": Format("YOLO", yolo.find, yolo.read),
    "voc": Format("PASCAL VOC XML", voc.find, voc.read),
    "boxes": Format("a CSV of boxes", box_table.find, box_table.read),
    "labels": Format("a CSV of labels", tag_table.find, tag_table.read),
}

_UNREAD = {
    ".zip .tar .tgz .7z .rar": "an archive. Add a zip by its own path, or unpack it first",
    ".tfrecord .record": "a TFRecord, which is not read. Export as 'COCO' or 'YOLOv8'",
    ".pkl .pickle .pt .pth": "a pickle, which is never loaded. Save the labels as JSON or CSV",
    ".xlsx .xls .ods .parquet": "a kind of table that is not read. Save it as CSV",
}


def read_parts(source: Source) -> list[Part]:
    """Detect the source's format, and return its subsets in the order train, val, test."""
    if not source.path.is_dir():
        _refuse_unread(source)
    found = ((format, files) for format in FORMATS.values() if (files := format.find(source)))
    format, files = next(found, None) or _explain_nothing_found(source)
    parts = format.read(source, files)
    if source.path.is_dir():
        for other, files in found:
            source.loader.note(
                f"Read as {format.title}. {source.name_of(files[0])} ({other.title}) was not read."
            )
    return sorted(parts, key=lambda part: SUBSETS.index(part.subset or "train"))


def _refuse_unread(source: Source) -> None:
    for suffixes, kind in _UNREAD.items():
        if files := source.files(*suffixes.split()):
            raise UserError(f"{source.name_of(files[0])} is {kind}.")


def _explain_nothing_found(source: Source) -> NoReturn:
    """Reading the likeliest file by itself tells what it is instead."""
    files = source.files(".json", ".jsonl", ".ndjson", ".xml", ".csv", ".tsv")
    remedy = "These are read: " + ", ".join(format.title for format in FORMATS.values())
    if files:
        likeliest = max(files[:100], key=lambda file: file.stat().st_size)
        read_parts(Source(likeliest, source.loader, source.images))
        remedy = f"If {source.name_of(likeliest)} is meant, name that file"
    _refuse_unread(source)
    raise UserError(f"No annotations were found in {source.path.name}. {remedy}.")
