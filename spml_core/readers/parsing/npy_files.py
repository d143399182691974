"""Opening NumPy's .npy files without loading pickles."""

from pathlib import Path
from tokenize import TokenError

from numpy.lib.format import MAGIC_PREFIX, open_memmap

from spml_core.arrays import Array
from spml_core.errors import UserError

_OTHER_KINDS = {b"PK": "a zip archive (.npz or a torch file), ", b"\x80": "a pickle, "}
_REMEDY = "Save one array of numbers or text with numpy.save."


def open_array(path: Path) -> Array:
    """Map an array into memory, so that a header which promises a huge array costs nothing."""
    try:
        with path.open("rb") as file:
            start = file.read(len(MAGIC_PREFIX))
        if start == MAGIC_PREFIX:
            array: Array = open_memmap(path, mode="r")
            if array.dtype.kind == "U":  # NumPy does not check that these bytes are characters
                array.tobytes().decode("utf-32-be" if array.dtype.byteorder == ">" else "utf-32-le")
            return array
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (ValueError, SyntaxError, TokenError, OverflowError) as error:
        raise UserError(
            f"{path} is truncated or damaged, or holds pickled objects, which are never loaded "
            f"({error}). {_REMEDY}"
        ) from error
    kind = next((kind for magic, kind in _OTHER_KINDS.items() if start.startswith(magic)), "")
    raise UserError(f"{path} is {kind if start else 'empty, '}not an .npy file. {_REMEDY}")
