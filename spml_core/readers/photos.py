"""Opening photographs: any colour mode, the right way up, and cut short if need be."""

import io
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from spml_core.arrays import Array
from spml_core.datasets import demo
from spml_core.datasets.dataset import Dataset
from spml_core.errors import UserError
from spml_core.readers import limits

# Pillow knows more formats, among them EPS, which it hands to Ghostscript to run.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "AVIF")
_lenient = threading.Lock()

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
            f"The photograph {name} was not found. Name its folder.", command="--images"
        )
    return read_photo(dataset.photos[row], dataset.sizes[row], name)


def read_photo(
    path_or_bytes: str | Path | bytes, declared_size: Sequence[float] | Array, name: str
) -> Photo:
    """Decode a photograph. `declared_size` is (width, height), or zeros where unknown."""
    notes = []
    with _opened(path_or_bytes, name) as image:
        try:
            image.load()
        except OSError:
            notes.append(f"{name} is truncated: the missing part is blank.")
            with _lenient:  # Pillow's switch is global
                ImageFile.LOAD_TRUNCATED_IMAGES = True
                try:
                    image.load()
                finally:
                    ImageFile.LOAD_TRUNCATED_IMAGES = False
        if _exif_contradicts(image, declared_size):
            notes.append(f"{name}: EXIF rotation ignored to match the declared size.")
        else:
            ImageOps.exif_transpose(image, in_place=True)
        return Photo(_to_rgb(image), tuple(notes))


def upright_size(path: str) -> tuple[int, int]:
    """(width, height) as a viewer shows it, from the header alone; zeros if it is unreadable."""
    with suppress(UserError), _opened(path, path) as image:
        return (image.height, image.width) if _is_sideways(image) else image.size
    return 0, 0


def ignores_exif(path: str, declared_size: Array) -> bool:
    """Whether `read_photo` will leave this photograph unrotated, from the header alone."""
    with suppress(UserError), _opened(path, path) as image:
        return _exif_contradicts(image, declared_size)
    return False


def is_damaged(path: str) -> bool:
    """Decoding every photograph would take hours, so a JPEG that opens and closes as one passes."""
    with suppress(OSError, UserError), Path(path).open("rb", buffering=0) as file:
        ends = file.read(2), file.seek(-2, io.SEEK_END) and file.read(2)
        if ends == (b"\xff\xd8", b"\xff\xd9"):
            return False
        with _opened(path, path) as image:
            image.draft("L", (1, 1))
            (image.load if image.format == "JPEG" else image.verify)()
        return False
    return True


@contextmanager
def _opened(file: str | Path | bytes, name: str) -> Iterator[Image.Image]:
    Image.init()
    formats = [kind for kind in _FORMATS if kind in Image.OPEN]
    try:
        with Image.open(
            io.BytesIO(file) if isinstance(file, bytes) else file, "r", formats
        ) as image:
            if image.width * image.height > limits.PIXELS:
                raise Image.DecompressionBombError
            yield image
    except FileNotFoundError as error:
        moved = f"The photograph {name} is no longer at {error.filename}."
        raise UserError(f"{moved} Put it back, or name its folder.", command="--images") from error
    except Image.DecompressionBombError as error:
        raise UserError(
            f"The photograph {name} is over the limit of {limits.PIXELS // 10**6} megapixels. "
            "Replace it with a smaller copy; the boxes can stay as they are."
        ) from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or not an image"
        raise UserError(
            f"The photograph {name} cannot be read ({cause}). Replace it with a good copy."
        ) from error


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
