"""Small datasets as users have them, cut from the test mirror's COCO."""

import io
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from tests.mirror import official_layout


def coco_files():
    """30 images of val2017 with their photographs, by path in a COCO folder."""
    layout = official_layout()
    with ZipFile(io.BytesIO(layout["annotations/annotations_trainval2017.zip"])) as archive:
        files = {
            f"{kind}.json": archive.read(f"annotations/{kind}_val2017.json")
            for kind in ("instances", "captions")
        }
    photos = {name: content for name, content in layout.items() if name.startswith("val2017/")}
    return files | {f"images/{Path(name).name}": content for name, content in photos.items()}


def cole_files():
    """Each feature row holds its own number. The first training image has no label."""
    files = {}
    for phase, rows in (("train", np.arange(10, 30)), ("val", np.arange(30, 40))):
        labels = np.eye(3)[rows % 3] + np.eye(3)[(rows + 1) % 3]
        labels[rows == 10] = 0
        arrays = {
            f"formatted_{phase}_labels.npy": labels,
            f"formatted_{phase}_images.npy": np.array([f"{row}.jpg" for row in rows]),
            f"{phase}_features_imagenet_resnet50.npy": np.c_[rows, -rows].astype(np.float32),
        }
        files |= {name: npy(array) for name, array in arrays.items()}
    return files


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def stored_files(workspace):
    return [path for name in ("datasets", "imports") for path in workspace.folder(name).iterdir()]
