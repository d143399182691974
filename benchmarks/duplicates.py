"""Near duplicates: what the search finds in real collections, what it misses, and its speed.

With a file name as the argument, it also saves the pairs that it found as one picture.
"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.common import DATA, Row, print_rows, require
from spml_core.datasets.dataset import SIGNATURE
from spml_core.readers import near_duplicates
from spml_core.readers.photo_files import Survey

COLLECTIONS = ("coco-sample", "specialist/clothing", "specialist/aerial")
TRIED = 150  # photographs of each collection that are edited in each way


def moved(image: Image.Image, share: float) -> Image.Image:
    """The next frame of a camera that has turned by this share of the picture's width."""
    return image.transform(image.size, Image.Transform.AFFINE, (1, 0, share * image.width, 0, 1, 0))


def cropped(image: Image.Image, share: float) -> Image.Image:
    across, down = share * image.width, share * image.height
    return image.crop((across, down, image.width - across, image.height - down))


def with_moved_subject(image: Image.Image) -> Image.Image:
    width, height = image.size
    subject = image.crop((0.35 * width, 0.35 * height, 0.65 * width, 0.65 * height))
    (frame := image.copy()).paste(subject, (round(0.45 * width), round(0.35 * height)))
    return frame


# Each gives two pictures that should match. A turn is cropped, so that no blank edge shows.
EDITS: dict[str, Callable[[Image.Image], tuple[Image.Image, Image.Image]]] = {
    "a third of the size": lambda im: (im, im.reduce(3)),
    "25% brighter": lambda im: (im, ImageEnhance.Brightness(im).enhance(1.25)),
    "subject moved": lambda im: (im, with_moved_subject(im)),
    "camera turned 2%": lambda im: (cropped(im, 0.02), cropped(moved(im, 0.02), 0.02)),
    "camera turned 4%": lambda im: (cropped(im, 0.04), cropped(moved(im, 0.04), 0.04)),
    "camera turned 8%": lambda im: (cropped(im, 0.08), cropped(moved(im, 0.08), 0.08)),
    "2% cropped off each edge": lambda im: (im, cropped(im, 0.02)),
    "10% cropped off each edge": lambda im: (im, cropped(im, 0.1)),
    "mirrored": lambda im: (im, im.transpose(Image.Transpose.FLIP_LEFT_RIGHT)),
}


def signatures(paths: list[str]) -> np.ndarray:
    survey = Survey()
    return survey.examine(paths, survey.files(paths), ())[0].looks["signature"]


def share_found(paths: list[str], edit: Callable) -> float:
    with tempfile.TemporaryDirectory() as folder:
        files = []
        for path in paths:
            for image, quality in zip(edit(Image.open(path).convert("RGB")), (90, 50), strict=True):
                files.append(f"{folder}/{len(files)}.jpg")
                image.save(files[-1], quality=quality)
        pairs = near_duplicates.similar_pairs(signatures(files)) // 2
    return (pairs[:, 0] == pairs[:, 1]).sum() / len(paths)


def at_scale(real: np.ndarray, count: int, scenes: int | None = None) -> str:
    """Synthetic signatures: real ones with their numbers' signs flipped, and 1,000 noisy copies."""
    rng = np.random.default_rng(0)
    vectors = real[rng.integers(len(real), size=scenes or count)].astype(np.float32)
    vectors *= rng.choice([-1, 1], vectors.shape)
    vectors = np.resize(vectors, (count, SIGNATURE))
    noisy = slice(None) if scenes else slice(1000)
    vectors[:1000] = vectors[:1000] if scenes else vectors[-1000:]
    spread = vectors[noisy].std(axis=1, keepdims=True) * (0.3 if scenes else 0.55)
    vectors[noisy] += rng.normal(size=vectors[noisy].shape) * spread
    vectors = (vectors * 127 / np.abs(vectors).max(axis=1, keepdims=True)).round().astype(np.int8)
    start = time.process_time()
    groups = near_duplicates.find_lookalikes(vectors, np.zeros(count, np.uint64))[:, 0]
    seconds = f"{time.process_time() - start:.1f} processor s"
    if scenes:
        return f"{seconds}; {len(np.unique(groups)):,} groups"
    found = (groups[:1000] == groups[-1000:]).mean()
    return f"{seconds}; {found:.1%} of the planted pairs, whose cosine is about 0.88"


def rows(pictures: list[str]) -> Iterator[Row]:
    real = []
    for name in COLLECTIONS:
        paths = sorted(map(str, (DATA / name / "images").iterdir()))
        start = time.process_time()
        real.append(signatures(paths))
        each = 1000 * (time.process_time() - start) / len(paths)
        pairs = near_duplicates.similar_pairs(real[-1])
        pictures += [paths[row] for row in pairs.flat]
        found = f"{len(pairs)} pairs of {len(np.unique(pairs))} photographs"
        yield (
            f"{name}, {len(paths):,} photographs",
            f"{found}; {each:.1f} processor ms for each file",
        )
        tried = np.random.default_rng(1).choice(paths, TRIED, replace=False).tolist()
        shares = (f"{what} {share_found(tried, edit):.0%}" for what, edit in EDITS.items())
        yield f"{name}, synthetic edits that are found", "; ".join(shares)
    for count in (25_000, 100_000):
        yield f"Search among {count:,} synthetic signatures", at_scale(np.vstack(real), count)
    yield "The same for 100,000 frames of 50 fixed cameras", at_scale(real[0], 100_000, 50)


def save_pairs(pictures: list[str], file: Path) -> None:
    sheet = Image.new("RGB", (4 * 330, 165 * (len(pictures) // 8 + 1)), "white")
    for place, path in enumerate(pictures):
        corner = 330 * (place // 2 % 4) + 160 * (place % 2), 165 * (place // 8)
        sheet.paste(Image.open(path).resize((160, 160)), corner)
    sheet.save(file)


if __name__ == "__main__":
    require(DATA / "specialist")
    print_rows(rows(paired := []))
    for name in sys.argv[1:]:
        save_pairs(paired, Path(name))
