"""Reading a dataset from a file, folder or zip in any known format."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from spml_core.datasets.assembly import assemble, distinct_subsets
from spml_core.datasets.dataset import Dataset
from spml_core.datasets.loader import Loader
from spml_core.datasets.photo_search import find_photos
from spml_core.datasets.readers import coco
from spml_core.datasets.readers.part import Source
from spml_core.datasets.repairs import repair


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
    loader, parts = Loader(), []
    for each in (path, test) if test else (path,):
        source = Source(loader.check(each), loader, images)
        found = coco.read(source, coco.find(source))
        find_photos(source, found)
        parts += found
    for part in parts:
        repair(loader, part)
    dataset = assemble(loader, distinct_subsets(loader, parts))
    return replace(dataset, source=str(path), warnings=tuple(loader.report))
