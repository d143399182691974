"""One small dataset, written as each tool and format lays it out."""

import io
import json
import re
import shutil
import zipfile
import zlib
from functools import cache

import numpy as np
import pytest
from PIL import Image

from spml_core.errors import UserError
from spml_core.readers.formats import registry
from spml_core.readers.reading import read_dataset
from tests.support import FIXTURES

USER_FILES = FIXTURES / "user-files"
CLASSES = ["cat", "dog", "traffic light"]
WIDTH, HEIGHT = 200, 100
SUBSETS = {"train": range(6), "val": range(6, 8), "test": range(8, 11)}
ALL = range(11)


def objects(number):
    """Two objects of different classes, at places that no other image has."""
    return [
        (CLASSES[number % 3], [10 + number, 20, 40, 30.5]),
        (CLASSES[(number + 1) % 3], [100, 5 + number, 80.25, 60]),
    ]


@cache
def jpeg(subject=""):
    """A picture of coloured patches, unlike that of any other subject."""
    rng, buffer = np.random.default_rng(zlib.crc32(str(subject).encode())), io.BytesIO()
    patches = Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8))
    patches.resize((WIDTH, HEIGHT)).save(buffer, "JPEG")
    return buffer.getvalue()


def write(folder, files):
    """`files` maps relative paths to bytes, text, an array, or anything else as JSON."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            np.save(path, content)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes(
                (content if isinstance(content, str) else json.dumps(content)).encode()
            )
    return folder


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def zip_of(folder):
    return folder.with_name(
        shutil.make_archive(folder, "zip", folder.parent, folder.name).split("/")[-1]
    )


def photos(pattern, numbers=ALL):
    return {name: jpeg(name) for name in map(pattern.format, numbers)}


def filed(*paths):
    """Photographs that differ by their numbers, which are the last character of each stem."""
    return {f"{path}.jpg": jpeg(path[-1]) for path in paths}


def coco(numbers=ALL, name="img{}.jpg", first_id=1):
    """Ids start again in every file, as labelling tools write them."""
    document = {"images": [], "annotations": []}
    document["categories"] = [{"id": i, "name": c} for i, c in enumerate(CLASSES, first_id)]
    for image_id, number in enumerate(numbers, first_id):
        image = {"id": image_id, "file_name": name.format(number), "width": WIDTH, "height": HEIGHT}
        document["images"].append(image)
        for label, box in objects(number):
            record = {"id": len(document["annotations"]), "image_id": image_id, "bbox": box}
            record |= {"category_id": CLASSES.index(label) + first_id, "segmentation": []}
            document["annotations"].append(record)
    return document


def yolo(pattern, numbers=ALL):
    def line(label, x, y, w, h):
        numbers = ((x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT)
        return f"{CLASSES.index(label)} " + " ".join(f"{value:.6f}" for value in numbers) + "\n"

    return {pattern.format(n): "".join(line(c, *box) for c, box in objects(n)) for n in numbers}


def voc(pattern, numbers=ALL):
    def element(label, x, y, w, h):
        corners = f"<xmin>{x}</xmin><ymin>{y}</ymin><xmax>{x + w}</xmax><ymax>{y + h}</ymax>"
        return f"<object><name>{label}</name><bndbox>{corners}</bndbox></object>"

    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return {
        pattern.format(n): f"<annotation><filename>img{n}.jpg</filename>{size}"
        + "".join(element(label, *box) for label, box in objects(n))
        + "</annotation>"
        for n in numbers
    }


def box_csv(numbers=ALL):
    rows = [
        f"img{n}.jpg,{WIDTH},{HEIGHT},{label},{x},{y},{x + w},{y + h}\n"
        for n in numbers
        for label, (x, y, w, h) in objects(n)
    ]
    return "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(rows)


def marks(numbers=ALL):
    return np.array([[name in dict(objects(n)) for name in CLASSES] for n in numbers], dtype=int)


def marks_csv(numbers=ALL):
    rows = [
        f"img{n}.jpg, {', '.join(map(str, row))}\n"
        for n, row in zip(numbers, marks(numbers), strict=True)
    ]
    return f"filename, {', '.join(CLASSES)}\n" + "".join(rows)


def boxes_of(dataset, row):
    found = dataset.boxes.of(row)
    pairs = zip(dataset.boxes.label[found], dataset.boxes.xywh[found], strict=True)
    return sorted((dataset.classes[label], box.round(2).tolist()) for label, box in pairs)


def labels_of(dataset):
    return [
        [dataset.classes[column] for column in np.flatnonzero(row)]
        for row in dataset.labels.present
    ]


def report(dataset):
    return "\n".join(dataset.warnings)


def tally(dataset, *names):
    """The count in the one warning that holds all these names."""
    (line,) = (line for line in dataset.warnings if all(name in line for name in names))
    return int(line.split()[0])


def offers_every_format(message):
    """As only the refusal of a place without annotations does."""
    return all(format.title in message for format in registry.FORMATS.values())


def names_folder(message, folder):
    """The folder itself, and not a path that begins like it."""
    return re.search(re.escape(str(folder)) + r"(?![\w/\\-])", message)


def refusal(path, **options):
    with pytest.raises(UserError) as caught:
        read_dataset(path, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def states_of(dataset, row):
    """The classes that are present in an image, and those that are unknown."""
    masks = dataset.labels.present[row], dataset.labels.unknown[row]
    return tuple({dataset.classes[label] for label in np.flatnonzero(mask)} for mask in masks)


def options_of(flags):
    """The command's flags as the arguments of a call."""
    words = [part for word in flags for part in (word.split("=") if word[:2] == "--" else [word])]
    pairs = zip(words[::2], words[1::2], strict=True)
    return {flag[2:].replace("-", "_"): value for flag, value in pairs}
