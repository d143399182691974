"""Labelling tools' own formats for boxes, which are not read, and the export to choose instead."""

from pathlib import Path
from typing import Any

from spml_core.errors import UserError

_CVAT = "In CVAT, export the dataset as 'COCO 1.0' or 'Ultralytics YOLO Detection 1.0'"
_LABEL_STUDIO = "In Label Studio, choose Export, then 'COCO' or 'YOLO' (with images)"
_CONVERT = "Export or convert it to COCO JSON, PASCAL VOC or YOLO"

# The keys of the file's first record, or its columns or top tag; what it is then; the remedy.
_KINDS = [
    ({"original_width"}, "Label Studio's own table of regions", _LABEL_STUDIO),
    ({"label", "bounding_box"}, "FiftyOne's own list of detections", _CONVERT),
    ({"<annotations>"}, "CVAT's own XML, without image tags", _CVAT),
    ({"data", "annotations"}, "Label Studio's own JSON", _LABEL_STUDIO),
    ({"data", "completions"}, "Label Studio's own JSON", _LABEL_STUDIO),
    ({"shapes", "tracks"}, "part of a CVAT backup", _CVAT),
    ({"items", "categories"}, "Datumaro's own JSON", _CVAT),
    ({"shapes", "imagePath"}, "LabelMe's own JSON", "Convert it with labelme2coco"),
    ({"image", "annotations"}, "CreateML JSON", "In Roboflow, download as 'COCO' or 'YOLOv8'"),
    ({"_via_img_metadata"}, "a VGG Image Annotator project", "Export its annotations as COCO"),
    ({"data_row"}, "Labelbox's own JSON", _CONVERT),
    ({"image_id", "bbox"}, "a bare list of detections", "Choose the whole COCO file"),
    ({"im_id", "cat_id"}, "a list of spotting clicks", "Give it as such, beside a dataset"),
]


def refuse_other_tool(path: Path, names: Any) -> None:
    for keys, kind, remedy in _KINDS:
        if isinstance(names, dict | set) and keys <= set(names):
            raise UserError(f"{path.name} is {kind}, which cannot be read as a dataset. {remedy}.")
