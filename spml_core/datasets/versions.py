"""Recognising a dataset's photographs and classes in a fresh reading, and listing the changes."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spml_core.arrays import Ints
from spml_core.datasets.classes import ClassBook, identity_of, later_columns, source_classes
from spml_core.datasets.dataset import Dataset, positions
from spml_core.datasets.splits import keep_splits
from spml_core.text import counted, listed

# A class counts as renamed or merged when its name has left the source, and at least this share
# of its photographs now has one other name.
MOVED_TOGETHER = 0.9


@dataclass(frozen=True)
class Changes:
    """How one version of a dataset differs from another. Photographs are listed by file name.

    Any entry makes a new version. What is only reported belongs in `updating.Update.notes`.
    """

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)  # edited files
    moved: list[str] = field(default_factory=list)  # moved or renamed files
    removed: list[str] = field(default_factory=list)
    relabelled: list[str] = field(default_factory=list)
    resplit: list[str] = field(default_factory=list)  # the source now gives them another split
    rescaled: list[str] = field(default_factory=list)  # shown with other bands or another scale
    classes_added: list[str] = field(default_factory=list)
    classes_renamed: list[str] = field(default_factory=list)
    classes_merged: list[str] = field(default_factory=list)
    classes_removed: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        return {kind: len(names) for kind, names in vars(self).items()}

    def lines(self, examples: int = 3) -> list[str]:
        """Return a sentence for each kind of change that occurs, with some of the names."""
        sentences = []
        for kind, names in vars(self).items():
            noun = ("class", "classes") if kind.startswith("classes") else ("photograph", None)
            shown = f": {listed(names, examples)}" if examples and names else ""
            sentences += [f"{counted(len(names), *noun)} {_WORDS[kind]}{shown}."] * bool(names)
        return sentences


_WORDS = {
    "added": "added",
    "changed": "edited",
    "moved": "moved or renamed",
    "removed": "deleted",
    "relabelled": "with changed labels",
    "resplit": "in a different split",
    "rescaled": "read with other bands or another scale",
    "classes_added": "added",
    "classes_renamed": "renamed",
    "classes_merged": "merged",
    "classes_removed": "removed",
}


def next_version(versions: Sequence[Dataset], fresh: Dataset) -> Dataset:
    """Give a fresh reading of the source the ids, splits and class edits of the stored dataset.

    `versions` starts with the current version. The others are searched too, so that a photograph
    that was deleted and comes back gets its id, its split and its answers back.
    """
    ids, splits = np.full(len(fresh), -1), np.full(len(fresh), "none", "U5")
    for earlier in versions:
        if (ids < 0).any():
            free = ~np.isin(earlier.photo_ids, ids)
            rows = match_photos(earlier, fresh, np.flatnonzero(free), np.flatnonzero(ids < 0))
            ids[rows >= 0] = earlier.photo_ids[rows[rows >= 0]]
            splits[rows >= 0] = earlier.split_names[rows[rows >= 0]]
    issued, new = max(identity_of(each).issued[0] for each in versions), ids < 0
    ids[new] = issued + np.arange(new.sum())
    book = ClassBook(versions)
    _follow_classes(book, versions, fresh, positions(ids, book.old.photo_ids))
    fresh = replace(fresh, splits=keep_splits(fresh, splits))
    columns = [book.sources[name] for name in fresh.classes]
    fresh = book.apply(fresh, columns, ids, issued + int(new.sum()))
    return replace(fresh, identity=replace(identity_of(fresh), copies=_copies(book.old, fresh)))


def _copies(old: Dataset, new: Dataset) -> Ints:
    """Pair the id of each photograph that is gone with that of an identical one that remains."""
    holders, kept = dict(zip(_contents(new), new.photo_ids.tolist(), strict=True)), {*new.photo_ids}
    heirs = {
        id: holders[content]
        for id, content in zip(old.photo_ids.tolist(), _contents(old), strict=True)
        if content and content in holders and id not in kept
    }
    earlier = [
        (id, heirs.get(heir, heir)) for id, heir in identity_of(old).copies if id not in kept
    ]
    return np.array([*earlier, *heirs.items()], np.int64).reshape(-1, 2)


def match_photos(old: Dataset, new: Dataset, old_rows: Ints, new_rows: Ints) -> Ints:
    """For each photograph of `new`, return its row in `old` or -1. Only the given rows are paired.

    Content decides first, and then the path, which recognises an edited file. A name alone counts
    only where there is no content to compare, because unrelated photographs are all called 1.jpg.
    """
    found, waiting = np.full(len(new), -1), [old_rows.tolist(), new_rows.tolist()]
    old_contents, new_contents = _contents(old), _contents(new)
    for keys_of in (*_SURE_KEYS, *_NAME_KEYS):
        if not all(waiting):
            break
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, dataset in enumerate((old, new)):
            keys = keys_of(dataset)
            for row in waiting[side]:
                if keys[row]:
                    groups[keys[row]][side].append(row)
        for olds, news in groups.values():
            if keys_of in _SURE_KEYS or (
                len(olds) == len(news) == 1
                and not (old_contents[olds[0]] and new_contents[news[0]])
            ):
                for old_row, new_row in zip(olds, news, strict=False):
                    found[new_row] = old_row
        waiting = [np.setdiff1d(old_rows, found).tolist(), new_rows[found[new_rows] < 0].tolist()]
    return found


def compare(old: Dataset, new: Dataset) -> Changes:
    """Return what has changed from one version of a dataset to a later one."""
    rows = positions(new.photo_ids, old.photo_ids)
    kept = np.flatnonzero(rows >= 0)
    was = rows[kept]

    def differ(values_of: Callable[[Dataset], Sequence[object]]) -> np.ndarray:
        before, after = values_of(old), values_of(new)
        pairs = zip(was.tolist(), kept.tolist(), strict=True)
        return np.array([before[a] != after[b] for a, b in pairs], bool)

    def named(which: np.ndarray) -> list[str]:
        return [new.file_names[row] for row in kept[which]]

    known = np.array(_contents(old), bool)[was] & np.array(_contents(new), bool)[kept]
    columns = later_columns(old, new)
    same = np.flatnonzero(np.isin(old.class_ids, new.class_ids))
    before, after = old.labels[was], new.labels[kept]
    relabelled = (before.present[:, same] != after.present[:, columns[same]]).any(axis=1)
    relabelled |= (before.absent[:, same] != after.absent[:, columns[same]]).any(axis=1)
    added = np.setdiff1d(np.arange(len(new.classes)), columns)
    relabelled |= after.present[:, added].any(axis=1)
    relabelled |= ~np.isclose(_box_sums(old)[was], _box_sums(new)[kept], rtol=1e-12)
    merged = np.setdiff1d(np.flatnonzero(columns >= 0), same)
    pairs = [(name, new.classes[at]) for name, at in zip(old.classes, columns, strict=True)]
    return Changes(
        added=[new.file_names[row] for row in np.flatnonzero(rows < 0)],
        changed=named(differ(_contents) & known),
        moved=named(differ(_places) & differ(lambda each: each.photos) & known),
        removed=[old.file_names[row] for row in np.setdiff1d(np.arange(len(old)), was)],
        relabelled=named(relabelled),
        resplit=named(old.split_names[was] != new.split_names[kept]),
        rescaled=named(_shown_otherwise(old, new)[kept]),
        classes_added=[new.classes[at] for at in added if new.classes[at] not in old.classes],
        classes_renamed=[" to ".join(pairs[at]) for at in same if len(set(pairs[at])) > 1],
        classes_merged=[" into ".join(pairs[at]) for at in merged if len(set(pairs[at])) > 1],
        classes_removed=[old.classes[at] for at in np.flatnonzero(columns < 0)],
    )


def _follow_classes(
    book: ClassBook, versions: Sequence[Dataset], fresh: Dataset, old_rows: Ints
) -> None:
    """Enter every class name of `fresh` in the book, and notice renamed and merged folders."""
    shown = {name: id for id, name in book.names.items()}
    for name in fresh.classes:
        if name in shown and book.whole(book.sources.get(name, -1)) not in book.names:
            book.sources[name] = shown[name]  # a class that was added or renamed by hand
    accounted = book.names.keys() | book.dropped
    unknown = {n for n in fresh.classes if book.whole(book.sources.get(n, -1)) not in accounted}
    for name, left in _successors(book, fresh, old_rows, unknown).items():
        emptied = [n for n in fresh.classes if book.whole(book.sources.get(n, -1)) in left]
        if name not in unknown:
            target = book.whole(book.sources[name])
            book.sources[name] = book.merge([target, *left], book.names[target])
        elif len(left) > 1:
            book.sources[name] = book.merge(left, name)
        else:
            book.sources[name], book.names[left[0]] = left[0], name
        unknown = (unknown - {name}) | set(emptied)  # a folder that was left empty starts anew
    earlier = {n: id for each in reversed(versions[1:]) for n, id in source_classes(each).items()}
    for name in (name for name in fresh.classes if name in unknown):
        id = book.sources.get(name, earlier.get(name, -1))
        if id < 0 or book.whole(id) in book.names or id in book.dropped:
            id = book.add(name)
        book.sources[name], book.names[id] = id, name
    present = {book.whole(book.sources[name]) for name in fresh.classes}
    for id in {book.whole(id) for id in book.sources.values()} - present:
        book.names.pop(id, None)


def _successors(
    book: ClassBook, fresh: Dataset, old_rows: Ints, unknown: set[str]
) -> dict[str, list[int]]:
    """The classes whose photographs have all gone over to another name, by that name."""
    old, found = book.old, defaultdict(list)
    wholes = np.array([book.whole(book.sources.get(name, -1)) for name in fresh.classes])
    columns = positions(wholes.clip(0), old.class_ids)
    columns[wholes < 0] = -1
    possible = (columns >= 0) | np.isin(fresh.classes, list(unknown))
    kept = np.flatnonzero(old_rows >= 0)
    for column in np.flatnonzero(~np.isin(old.class_ids, wholes[fresh.labels.present.any(axis=0)])):
        if len(rows := kept[old.labels.present[old_rows[kept], column]]):
            has = fresh.labels.present[rows] & possible
            had = old.labels.present[old_rows[rows]][:, columns] & (columns >= 0)
            gained = (has & ~had).mean(axis=0) * (has.mean(axis=0) >= MOVED_TOGETHER)
            if gained.max() >= 0.5:
                found[fresh.classes[gained.argmax()]].append(int(old.class_ids[column]))
    return found


def _contents(dataset: Dataset) -> list[int]:
    return dataset.files.contents.tolist() if dataset.files else [0] * len(dataset)


def _shown_otherwise(old: Dataset, new: Dataset) -> np.ndarray:
    """(N,) whether the change of bands and scale affects each photograph of `new`."""
    if new.files is None or (looks := new.files.looks) is None:
        return np.zeros(len(new), bool)
    by_bands = (looks["bands"] > 1) & (old.rendering.bands != new.rendering.bands)
    return np.asarray(by_bands | looks["deep"] & (old.rendering.scale != new.rendering.scale))


def _box_sums(dataset: Dataset) -> np.ndarray:
    """(N,) a number that changes when any of an image's boxes does."""
    if not (boxes := dataset.boxes):
        return np.zeros(len(dataset))
    return np.bincount(boxes.image, boxes.xywh @ np.sqrt([2, 3, 5, 7]), len(dataset))


def _places(dataset: Dataset) -> list[str]:
    """Each photograph's path below the folder that holds them all."""
    shared = os.path.commonprefix([photo for photo in dataset.photos if photo])  # noqa: RUF071
    start = shared.rfind(os.sep) + 1
    return [photo[start:] for photo in dataset.photos]


Keys = Callable[[Dataset], Sequence[Hashable]]
_SURE_KEYS: tuple[Keys, ...] = (
    lambda d: [a and (a, b) for a, b in zip(_contents(d), _places(d), strict=True)],
    _contents,
    lambda d: d.photos,
    _places,
)
_NAME_KEYS: tuple[Keys, ...] = (
    lambda d: list(zip(d.part.tolist(), d.image_ids, d.file_names, strict=True)),
    lambda d: list(zip(d.part.tolist(), d.file_names, strict=True)),
    lambda d: d.file_names,
    lambda d: [name.replace("\\", "/").rpartition("/")[2] for name in d.file_names],
)
