"""Adding a dataset from files that a browser sent."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, Protocol, Unpack

from spml_core.errors import UserError
from spml_core.pipeline.datasets.catalogue import add_dataset
from spml_core.readers.parts.choices import ReadOptions
from spml_core.text import listed
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace
from spml_core.writing import write_whole


class Upload(Protocol):
    name: str

    def getvalue(self) -> bytes: ...


def add_uploaded(
    workspace: Workspace,
    name: str,
    annotations: Sequence[Upload],
    extras: Mapping[str, Sequence[Upload]],
    image_folder: Path | None = None,
    **how: Unpack[ReadOptions],
) -> Store:
    source = f"Uploaded: {listed([file.name for file in annotations], 3)}"
    with saved_uploads(workspace, annotations, extras, image_folder) as (folder, path, options):
        return add_dataset(
            workspace, name, path, own_folder=folder, source=source, **options, **how
        )


@contextmanager
def saved_uploads(
    workspace: Workspace,
    annotations: Sequence[Upload],
    extras: Mapping[str, Sequence[Upload]],
    image_folder: Path | None,
) -> Iterator[tuple[Path, Path, dict[str, Any]]]:
    """A new folder with the files, and the path and options with which to read them.

    `extras` holds the files for options such as `test` and `images`. Nothing outside the upload
    is read, unless an `image_folder` on this computer is named.
    """
    if not annotations:
        raise UserError("No annotations were uploaded. Choose a file, several files, or a zip.")
    extras = {option: files for option, files in extras.items() if files}
    if image_folder and "images" in extras:
        raise UserError("Upload the photographs or name their folder, but not both.")
    zips = [file for file in annotations if _is_zip(file.name)]
    if len(zips) == 1 < len(annotations) and not (image_folder or "images" in extras):
        extras["images"], annotations = zips, [file for file in annotations if file not in zips]

    with workspace.importing() as folder:
        path = _save(folder / "upload", annotations)
        saved = {option: _save(folder / option, files) for option, files in extras.items()}
        options: dict[str, Any] = {
            "images": image_folder,
            "within": None if image_folder else folder,
        }
        options |= saved
        if (images := saved.get("images")) and images.is_file() and not _is_zip(images.name):
            options["images"] = images.parent
        if (captions := saved.get("captions")) and captions.is_dir():
            options["captions"] = sorted(captions.iterdir())
        yield folder, path, options
        for file in (path, *saved.values()):
            if _is_zip(file.name):  # now unpacked
                file.unlink(missing_ok=True)


def _save(folder: Path, files: Sequence[Upload]) -> Path:
    """The path of a single file, or else of their folder."""
    # A Windows path knows both separators, so only the last part of any name is left.
    names = [PureWindowsPath(file.name.replace("\0", "")).name or "upload" for file in files]
    if twice := [name for name, times in Counter(names).items() if times > 1]:
        raise UserError(
            f"Several uploaded files are called {twice[0]}. Upload a zip, which keeps the folders."
        )
    folder.mkdir()
    for name, file in zip(names, files, strict=True):
        with write_whole(folder / name) as copy:
            copy.write(file.getvalue())
    return folder / names[0] if len(files) == 1 else folder


def _is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")
