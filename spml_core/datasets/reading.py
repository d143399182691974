"""Reading a dataset from a file, folder or zip in any known format."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from spml_core.datasets.assembly import assemble, distinct_subsets
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.parsing.archives import is_zip, unpack
from spml_core.datasets.parsing.loader import Loader
from spml_core.datasets.photo_search import find_photos
from spml_core.datasets.readers.formats import read_parts
from spml_core.datasets.readers.part import Part, Source
from spml_core.datasets.repairs import repair
from spml_core.datasets.side_files.captions import read_captions
from spml_core.datasets.side_files.clicks import read_clicks
from spml_core.datasets.side_files.frequencies import read_frequencies
from spml_core.datasets.side_files.single_positives import beyond_pilot
from spml_core.errors import UserError
from spml_core.text import listed


def read_dataset(
    path: Path,
    *,
    test: Path | None = None,
    images: Path | None = None,
    captions: Path | Sequence[Path] | None = None,
    spotting: Path | None = None,
    frequencies: Path | None = None,
    single_positives: Path | None = None,
    unpack_to: Path | None = None,
    within: Path | None = None,
) -> Dataset:
    """Read `path`, whose format is detected. The result's `warnings` are the import report.

    `path`, `test` and `images` may be zips, which are unpacked below `unpack_to` and stay there.
    With `single_positives`, `path` is a fully labelled pilot that gives validation and test,
    and the table's other images are the training split.
    With `within`, nothing outside that folder is read.
    """
    loader = Loader([within] if within else [])
    with ExitStack() as on_failure:

        def opened(path: Path) -> Path:
            if not is_zip(loader, path := loader.check(path)):
                return path
            if unpack_to is None:
                raise UserError(f"{path.name} is a zip. Unpack it, or say where to (unpack_to).")
            return unpack(loader, path, unpack_to.absolute(), on_failure)

        if images and not (images := opened(images)).is_dir():
            raise UserError(f"{images} is not a folder. Name the folder of the photographs.")
        captions = [captions] if isinstance(captions, Path) else captions or []
        side_files = filter(None, [test, spotting, frequencies, single_positives, *captions])
        source = Source(opened(path), loader, images, [loader.check(file) for file in side_files])
        parts = _full_parts(source, Source(opened(test), loader, images) if test else None)
        dataset = assemble(loader, parts)
        if single_positives:
            dataset = _with_single_positives(source, parts, dataset, loader.check(single_positives))
        _note_missing_photos(loader, dataset)

        if captions:
            dataset = replace(dataset, captions=read_captions(loader, captions, dataset))
        if spotting:
            ids = [part.class_ids for part in parts]
            dataset = replace(dataset, clicks=read_clicks(loader, spotting, dataset, ids))
        if frequencies:
            weights = read_frequencies(loader, frequencies, dataset.classes, parts[0].class_ids)
            dataset = replace(dataset, frequencies=weights)
        if source.path.is_dir():
            dataset = _with_files_found(source, dataset)
        on_failure.pop_all()
    return replace(dataset, source=str(loader.check(path)), warnings=tuple(loader.report))


def _full_parts(source: Source, test: Source | None) -> list[Part]:
    loader, parts = source.loader, read_parts(source)
    sources = [(source, parts)]
    if test:
        *others, held_out = read_parts(test)
        if not len(held_out.label):
            raise UserError(f"{held_out.name} has no annotations. Test on a labelled file.")
        if len(parts) > 1 and parts[-1].subset == "test":
            others.append(parts.pop())
        loader.count([part.name for part in others], "subset", f"replaced by {held_out.name}")
        parts[0].subset, held_out.subset = parts[0].subset or "train", held_out.subset or "test"
        sources.append((test, [held_out]))
    find_photos(sources)
    parts = [part for _, found in sources for part in found]
    for part in parts:
        repair(loader, part)
    return distinct_subsets(loader, parts)


def _with_single_positives(
    source: Source, parts: list[Part], pilot: Dataset, path: Path
) -> Dataset:
    single = beyond_pilot(source.loader, path, pilot)
    find_photos([(source, [single])])
    if not any(single.photos):
        single.photos = []
        find_photos([(Source(path, source.loader, source.images), [single])])
    return assemble(source.loader, parts, single)


def _note_missing_photos(loader: Loader, dataset: Dataset) -> None:
    if not any(dataset.photos):
        loader.note("No photographs were found. To see them, name their folder (--images).")
        return
    missing = [
        name for name, photo in zip(dataset.file_names, dataset.photos, strict=True) if not photo
    ]
    loader.count(missing, "photograph", "not found")


def _with_files_found(source: Source, dataset: Dataset) -> Dataset:
    """A folder's own captions and frequencies. Nobody asked for them, so a bad one is no error."""
    loader = source.loader
    captions = [file for file in source.files(".json", ".csv") if file.name.startswith("captions")]
    tables = [file for file in source.files(".csv") if file.name == "frequencies.csv"]
    if captions and dataset.captions is None:
        with _optional(source, "Captions", captions):
            dataset = replace(dataset, captions=read_captions(loader, captions, dataset))
    if len(tables) == 1 and dataset.frequencies is None:
        with _optional(source, "Frequencies", tables):
            weights = read_frequencies(loader, tables[0], dataset.classes, {})
            dataset = replace(dataset, frequencies=weights)
    return dataset


@contextmanager
def _optional(source: Source, what: str, files: list[Path]) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        source.loader.note(f"{what} were found and not used: {error}")
    else:
        source.loader.note(f"{what} were taken from {listed(list(map(source.name_of, files)))}.")
