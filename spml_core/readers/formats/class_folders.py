"""A folder of photographs for each class, perhaps within folders for the subsets."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spml_core.readers.limits import SUFFIXES
from spml_core.readers.parsing.values import as_text, ids_from_names, subset_named
from spml_core.readers.parts.part import SUBSETS, Part, Source, numbered
from spml_core.readers.photo_files import Survey
from spml_core.text import counted

_NO_CLASS = re.compile(
    r"(jpeg)?im(age|g)s?|masks?|segmentation.*|annotations?|labels?|unlabell?ed", re.IGNORECASE
)


class Filed(NamedTuple):
    path: Path
    subset: str | None
    folders: tuple[str, ...]  # the others on its way: the first is its class


def find(source: Source) -> list[Path]:
    filed = [each for each in _filed(source) if _has_class(each)] if source.path.is_dir() else []
    return [each.path for each in filed] if len({each.folders[0] for each in filed}) > 1 else []


def read(source: Source, files: list[Path]) -> list[Part]:
    loader, everything = source.loader, _filed(source)
    loader.notes[:] = [note for note in loader.notes if note.kind != "links" or loader.within]
    filed = list(filter(_has_class, everything))
    loose = [source.name_of(each.path) for each in everything if not _has_class(each)]
    loader.count(loose, "photograph", "in no class folder left out")
    deeper = sorted({"/".join(each.folders) for each in filed if len(each.folders) > 1})
    loader.count(deeper, "folder", "within a class folder read as that class")
    classes, label = numbered([as_text(each.folders[0]) for each in filed])
    image = numbered(_identities(filed, loader.survey))[1]
    firsts = [filed[row] for row in np.unique(image, return_index=True)[1]]
    names = [each.path.name for each in firsts]
    if len(set(names)) < len(names):
        names = [source.name_of(each.path) for each in firsts]
    whole = Part(
        *(source.path.name, source.path, None, classes, ids_from_names(names), names, image, label),
        photos=[str(each.path) for each in firsts],
        declared=False,
        unlisted="unknown",
    )
    subsets: list[set[str]] = [set() for _ in firsts]
    for place, each in zip(image.tolist(), filed, strict=True):
        subsets[place] |= {each.subset} if each.subset else set()
    loader.note(
        f"{source.path.name} was read as {counted(len(classes), 'class folder')}.", "mapping"
    )
    copied = [names[row] for row in np.flatnonzero(np.bincount(image) > 1)]
    loader.count(
        copied, "photograph", "in several folders read as one image with all their classes"
    )
    leaked = [name for name, found in zip(names, subsets, strict=True) if len(found) > 1]
    loader.count(leaked, "photograph", "in several subsets left out of the earlier ones")
    return whole.divided([max(found, key=SUBSETS.index, default=None) for found in subsets])


def _has_class(filed: Filed) -> bool:
    return bool(filed.folders) and not _NO_CLASS.fullmatch(filed.folders[0])


def _filed(source: Source) -> list[Filed]:
    """Links count, since they are the usual way to sort photographs that lie elsewhere."""
    files = source.loader.files_in(source.path, linked_photos=True)
    paths = [Path(file) for file in files if file.lower().endswith(SUFFIXES)]
    routes = {folder: folder.relative_to(source.path).parts for folder in {p.parent for p in paths}}
    sorted_by = _subsets_and_folders(set(routes.values()))
    return [Filed(path, *sorted_by[routes[path.parent]]) for path in paths]


Route = tuple[str, ...]


def _subsets_and_folders(routes: set[Route]) -> dict[Route, tuple[str | None, Route]]:
    """`train` names a subset if it holds folders, or lies among subsets. Else it is a class."""
    children = defaultdict(set)
    for route in routes:
        for depth, name in enumerate(route):
            children[route[:depth]].add(name)
    found: dict[Route, tuple[str | None, Route]] = {}
    for route in routes:
        subset, rest = None, []
        for depth, name in enumerate(route):
            holds_folders = route[: depth + 1] not in routes
            among_subsets = all(map(subset_named, children[route[:depth]]))
            if subset_named(name) and (holds_folders or among_subsets):
                subset = subset_named(name)
            else:
                rest.append(name)
        found[route] = subset, tuple(rest)
    if any(subset for subset, _ in found.values()):  # what lies beside the subsets is in none
        found = {route: (subset, rest if subset else ()) for route, (subset, rest) in found.items()}
    while len({rest[0] for _, rest in found.values() if rest}) == 1:  # such as images/
        found = {route: (subset, rest[1:]) for route, (subset, rest) in found.items()}
    return found


def _identities(filed: Sequence[Filed], survey: Survey) -> list[Hashable]:
    """Equal for copies of a photograph. cat/1.jpg and dog/1.jpg need not be such.

    A picture that one folder holds under several names is a placeholder, so its name counts too.
    """
    found = survey.files([str(each.path) for each in filed]).contents.tolist()
    contents = [content or each.path for content, each in zip(found, filed, strict=True)]
    copies = Counter(zip(contents, (each.path.parent for each in filed), strict=True))
    placeholders = {content for (content, _), count in copies.items() if count > 1}
    return [
        (content, each.path.name if content in placeholders else "")
        for content, each in zip(contents, filed, strict=True)
    ]
