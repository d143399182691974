"""Opening photographs: any colour mode, the right way up, and cut short if need be."""

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from spml_core.arrays import Array
from spml_core.datasets import demo, limits
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError

SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif")
# Pillow knows more formats, among them EPS, which it hands to Ghostscript to run.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
_END_OF_JPEG = b"\xff\xd9"

# Pillow warns from 89 megapixels on; limits.PIXELS is checked here instead.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class Photo:
    image: Image.Image  # RGB, at the file's own resolution, which need not be the declared size
    warnings: tuple[str, ...] = ()


def open_photo(dataset: Dataset, row: int) -> Photo:
    if dataset.synthetic:
        return Photo(demo.draw_scene(dataset, row))
    name = dataset.file_names[row]
    if not dataset.photos[row]:
        raise UserError(
            f"The photograph {name} was not found. Give the dataset its image folder (--images)."
        )
    return read_photo(dataset.photos[row], dataset.sizes[row], name)


def read_photo(
    path_or_bytes: str | Path | bytes, declared_size: Sequence[float] | Array, name: str
) -> Photo:
    """Decode a photograph. `declared_size` is (width, height), or zeros where unknown."""
    notes = []
    with _explained(name):
        data = path_or_bytes
        image = _open(io.BytesIO(data) if isinstance(data, bytes) else Path(data), name)
        try:
            image.load()
        except OSError:
            image.close()
            if image.format != "JPEG":
                raise
            # Pillow's own switch for this is global, and so unsafe beside other threads.
            data = data if isinstance(data, bytes) else Path(data).read_bytes()
            image = _open(io.BytesIO(data + _END_OF_JPEG), name)
            image.load()
            notes.append(f"{name} is truncated: the missing part is grey.")
        with image:
            if _exif_contradicts(image, declared_size):
                notes.append(f"{name}: EXIF rotation ignored to match the declared size.")
            else:
                ImageOps.exif_transpose(image, in_place=True)
            return Photo(_to_rgb(image), tuple(notes))


def upright_size(path: str) -> tuple[int, int]:
    """(width, height) as a viewer shows it, from the header alone; zeros if it is unreadable."""
    try:
        with _explained(path), _open(Path(path), path) as image:
            return (image.height, image.width) if _is_sideways(image) else image.size
    except UserError:
        return 0, 0


def ignores_exif(path: str, declared_size: Array) -> bool:
    """Whether `read_photo` will leave this photograph unrotated, from the header alone."""
    try:
        with _explained(path), _open(Path(path), path) as image:
            return _exif_contradicts(image, declared_size)
    except UserError:
        return False


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except FileNotFoundError as error:
        raise UserError(
            f"The photograph {name} is no longer at {error.filename}. Put it back, "
            "or add the dataset again and name the folder of its images (--images)."
        ) from error
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or not an image"
        raise UserError(
            f"The photograph {name} cannot be read ({cause}). Replace it with a good copy."
        ) from error


def _open(file: Path | io.BytesIO, name: str) -> Image.Image:
    Image.init()
    image = Image.open(file, formats=[kind for kind in _FORMATS if kind in Image.OPEN])
    if image.width * image.height > limits.PIXELS:
        image.close()
        raise _too_large(name)
    return image


def _too_large(name: str) -> UserError:
    return UserError(
        f"The photograph {name} is over the limit of {limits.PIXELS // 10**6} megapixels. "
        "Replace it with a smaller copy; the boxes can stay as they are."
    )


def _is_sideways(image: Image.Image) -> bool:
    if image.format == "PNG" and "exif" not in image.info:
        return False  # asking would decode the whole file
    return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def _exif_contradicts(image: Image.Image, declared_size: Sequence[float] | Array) -> bool:
    """The boxes were drawn on the unrotated pixels if those have the declared shape."""
    width, height = declared_size
    return _is_sideways(image) and bool((width - height) * (image.width - image.height) > 0)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # convert() would clip these at 255
        values = np.nan_to_num(np.asarray(image, dtype=np.float32)).clip(min=0)
        white = next((top for top in (1, 255, 4095, 65535) if values.max() <= top), values.max())
        image = Image.fromarray((values * (255 / white)).round().astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
