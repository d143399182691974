"""Labelling tools' own formats, which are not read: each gets the name of the export to choose."""

from pathlib import Path
from typing import Any

from spml_core.errors import UserError

_CVAT = "In CVAT, export the dataset as 'COCO 1.0' or 'Ultralytics YOLO Detection 1.0'"
_LABEL_STUDIO = "In Label Studio, choose Export, then 'COCO' or 'YOLO' (with images)"
_CONVERT = "Export or convert it to COCO JSON, PASCAL VOC or YOLO"

# The keys of the file's first record, what that makes it, and the remedy.
_JSON_KINDS = [
    ({"data", "annotations"}, "Label Studio's own JSON", _LABEL_STUDIO),
    ({"data", "completions"}, "Label Studio's own JSON", _LABEL_STUDIO),
    ({"annotation_id", "annotator"}, "Label Studio's JSON-MIN", _LABEL_STUDIO),
    ({"shapes", "tracks"}, "part of a CVAT backup", _CVAT),
    ({"items", "categories"}, "Datumaro's own JSON", _CVAT),
    ({"shapes", "imagePath"}, "LabelMe's own JSON", "Convert it with labelme2coco"),
    ({"image", "annotations"}, "CreateML JSON", "In Roboflow, download as 'COCO' or 'YOLOv8'"),
    ({"_via_img_metadata"}, "a VGG Image Annotator project", "Export its annotations as COCO"),
    ({"data_row"}, "Labelbox's own JSON", _CONVERT),
    (
        {"image_id", "bbox"},
        "a bare list of detections, such as a model's results",
        "Choose the COCO file with images, annotations and categories",
    ),
    ({"im_id", "cat_id"}, "a list of spotting clicks", "Give it beside a dataset (--spotting)"),
]


def refuse_native_json(path: Path, document: Any) -> None:
    first = document[0] if isinstance(document, list) and document else document
    for keys, kind, remedy in _JSON_KINDS:
        if isinstance(first, dict) and keys <= first.keys():
            raise UserError(f"{path.name} is {kind}, which cannot be read as a dataset. {remedy}.")


def refuse_native_xml(path: Path, root_tag: str) -> None:
    if root_tag == "annotations":
        raise UserError(f"{path.name} is CVAT's own XML, which is not read. {_CVAT}.")


def refuse_native_table(path: Path, columns: set[str]) -> None:
    if {"annotationid", "annotator", "leadtime"} <= columns:
        raise UserError(
            f"{path.name} is Label Studio's own CSV, which is not read. {_LABEL_STUDIO}."
        )
