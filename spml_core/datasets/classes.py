"""Adding, renaming, merging and dropping classes, while each class keeps its lasting id.

A merged class gets a new id, and its parts are remembered. That way an old answer such as
"car: no" is never taken for an answer about "car or truck".
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from spml_core.arrays import Bools, Ints
from spml_core.datasets.dataset import Boxes, Clicks, Dataset, Identity, positions
from spml_core.errors import UserError, look_up
from spml_core.labels import Labels
from spml_core.text import listed


@dataclass(frozen=True)
class ClassEdits:
    """Changes to a dataset's classes. Each names classes as they were before any of the changes."""

    add: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)  # from the old name to the new
    merge: Mapping[str, Sequence[str]] = field(default_factory=dict)  # from the result to its parts
    drop: Sequence[str] = ()

    def describe(self) -> str:
        sentences = [f"Added {listed(self.add)}."] if self.add else []
        sentences += [f"Renamed {old} to {new}." for old, new in self.rename.items()]
        sentences += [f"Merged {listed(parts)} into {new}." for new, parts in self.merge.items()]
        sentences += [f"Dropped {listed(self.drop)}."] if self.drop else []
        return " ".join(sentences)


class ClassBook:
    """Every class that a dataset has had. It is changed in place, and then applied to labels.

    `versions` are all the versions of the dataset, starting with the one to be changed.
    """

    def __init__(self, versions: Sequence[Dataset]) -> None:
        self.old, identity = versions[0], identity_of(versions[0])
        self.names = dict(zip(identity.classes.tolist(), self.old.classes, strict=True))
        self.sources = source_classes(self.old)
        self.dropped = set(identity.dropped.tolist())
        self.merged_into: dict[int, int] = dict(identity.merges.tolist())
        self.issued = max(identity_of(each).issued[1] for each in versions)

    def whole(self, id: int) -> int:
        """Return the class that this one has become through merges, which may be itself."""
        while id in self.merged_into:
            id = self.merged_into[id]
        return id

    def add(self, name: str) -> int:
        self.names[id := self.issued] = name
        self.issued += 1
        return id

    def merge(self, parts: Sequence[int], name: str) -> int:
        """The merged class takes the place of the first of its parts in the order of classes."""
        before, whole = dict(self.names), self.add(name)
        self.merged_into |= dict.fromkeys(parts, whole)
        self.names = {self.whole(id): name if id in parts else before[id] for id in before}
        return whole

    def apply(self, base: Dataset, base_ids: Sequence[int], photos: Ints, issued: int) -> Dataset:
        """Return `base` with this book's classes.

        `base_ids` has the class that each of its columns stands for, `photos` has the id of each
        of its rows, and `issued` is the number of photograph ids that have been given out.
        """
        shown, parts = list(self.names), list(self.merged_into)
        labels = self._labels(base.labels, base_ids, photos, shown + parts)
        identity = replace(
            identity_of(self.old),
            photos=photos,
            classes=np.array(shown, np.int64),
            issued=(issued, self.issued),
            source_names=tuple(self.sources),
            source_classes=np.array(list(self.sources.values()), np.int64),
            dropped=np.array(sorted(self.dropped), np.int64),
            merges=np.array(list(self.merged_into.items()), np.int64).reshape(-1, 2),
            merged_labels=Labels(*labels[:, :, len(shown) :].copy()),
        )
        columns = positions(np.array([self.whole(id) for id in base_ids]), identity.classes)
        kept, weights = columns >= 0, base.frequencies
        if weights is not None:
            weights = np.bincount(columns[kept], weights[kept], len(shown)).astype(float)
        return replace(
            base,
            classes=tuple(self.names.values()),
            labels=Labels(*labels[:, :, : len(shown)].copy()),
            boxes=base.boxes and Boxes(**_relabelled(base.boxes, columns)),
            clicks=base.clicks and Clicks(**_relabelled(base.clicks, columns)),
            frequencies=weights,
            identity=identity,
        )

    def _labels(self, base: Labels, base_ids: Sequence[int], photos: Ints, ids: list[int]) -> Bools:
        """(2, N, ids) where each class is present, and where it is absent."""
        place = {id: at for at, id in enumerate(ids)}
        found = np.zeros((2, len(base), len(ids)), bool)
        own, parts = defaultdict(list), defaultdict(list)
        for column, id in enumerate(base_ids):
            if id in place:
                own[id].append(column)
        into, firsts = [place[id] for id in own], [columns[0] for columns in own.values()]
        found[0][:, into], found[1][:, into] = base.present[:, firsts], base.absent[:, firsts]
        for id in (id for id, columns in own.items() if len(columns) > 1):
            found[:, :, place[id]] = _any_of(base.present[:, own[id]], base.absent[:, own[id]])

        for part, whole in self.merged_into.items():
            parts[whole].append(part)
        read, sourced = set(own), set(self.sources.values())
        for whole in (whole for whole in parts if whole in place):
            # A part that was added by hand is unknown, and counts. One that has left the source
            # does not count, since the source now files its photographs under another name.
            counting = [id for id in parts[whole] if id in read or not {id} & sourced]
            if whole in own:
                counting = [whole, *(id for id in counting if id in read)]
            if counting:
                found[:, :, place[whole]] = _any_of(*found[:, :, [place[id] for id in counting]])
            read |= {whole} if read.intersection(counting) else set()
            sourced |= {whole} if sourced.intersection(parts[whole]) else set()

        for part in reversed([id for id in self.merged_into if id not in read]):
            # Its old answers still need to know which photographs it was the given label of.
            present, absent = self._earlier_labels(part, photos)
            whole = place.get(self.merged_into[part], place[part])
            still, ruled_out = found[:, :, whole]
            found[:, :, place[part]] = present & still, absent | ruled_out
        return found

    def _earlier_labels(self, id: int, photos: Ints) -> tuple[Bools, Bools]:
        identity, rows = identity_of(self.old), positions(photos, self.old.photo_ids)
        ids, labels = identity.classes, self.old.labels
        if id not in ids:
            ids, labels = identity.merges[:, 0], identity.merged_labels
        present, absent = labels.present[:, ids == id], labels.absent[:, ids == id]
        return (present.sum(axis=1)[rows] > 0) & (rows >= 0), (absent.sum(axis=1)[rows] > 0) & (
            rows >= 0
        )


def edit_classes(versions: Sequence[Dataset], edits: ClassEdits) -> Dataset:
    """Return the first of a dataset's `versions` with its classes edited.

    A merged class is present where any of its parts was, absent where all of them were, and
    otherwise unknown. A new class is unknown everywhere.
    """
    book, old = ClassBook(versions), versions[0]
    ids = {name: id for id, name in book.names.items()}
    merges = {}
    for name, parts in edits.merge.items():
        stays = name in ids and name not in edits.rename and name not in edits.drop
        merges[name] = list(dict.fromkeys([name] * stays + list(parts)))
        if len(merges[name]) < 2:
            raise UserError(f"Name at least two classes to merge into {name!r}, or rename one.")
    changed = [*edits.rename, *edits.drop, *(part for parts in merges.values() for part in parts)]
    for name in changed:
        look_up("class", name, ids)
        if changed.count(name) > 1:
            raise UserError(f"The class {name!r} is in two of these edits. Make one at a time.")
    book.names |= {ids[name]: new for name, new in edits.rename.items()}
    for name, parts in merges.items():
        book.merge([ids[part] for part in parts], name)
    for name in edits.drop:
        book.dropped.add(ids[name])
        del book.names[ids[name]]
    for name in edits.add:
        book.add(name)
    _check_names(list(book.names.values()))
    issued = max(identity_of(each).issued[0] for each in versions)
    return book.apply(old, old.class_ids.tolist(), old.photo_ids, issued)


def identity_of(dataset: Dataset) -> Identity:
    """Return a dataset's ids. Those of a first version are its row and column numbers."""
    return dataset.identity or Identity(
        photos=dataset.photo_ids,
        classes=dataset.class_ids,
        issued=(len(dataset), len(dataset.classes)),
        source_names=dataset.classes,
        source_classes=dataset.class_ids,
        dropped=np.zeros(0, np.int64),
        merges=np.zeros((0, 2), np.int64),
        merged_labels=Labels(*np.zeros((2, len(dataset), 0), bool)),
        relabelled=np.zeros((0, 3), np.int64),
        copies=np.zeros((0, 2), np.int64),
    )


def source_classes(dataset: Dataset) -> dict[str, int]:
    """Return the id of the class that each name in the dataset's source stands for."""
    identity = identity_of(dataset)
    return dict(zip(identity.source_names, identity.source_classes.tolist(), strict=True))


def later_columns(old: Dataset, new: Dataset) -> Ints:
    """For each class of `old`, return the column that it has become in `new`, or -1."""
    book = ClassBook([new])
    return positions(np.array([book.whole(id) for id in old.class_ids.tolist()]), new.class_ids)


def _any_of(present: Bools, absent: Bools) -> Bools:
    return np.array([present.any(axis=1), absent.all(axis=1)])


def _relabelled(marks: Boxes | Clicks, columns: Ints) -> dict[str, np.ndarray]:
    kept = columns[marks.label] >= 0
    arrays = {name: each[kept] for name, each in vars(marks).items() if each is not None}
    return arrays | {"label": columns[marks.label[kept]]}


def _check_names(names: list[str]) -> None:
    if not names:
        raise UserError("A dataset needs at least one class. To delete it, remove the dataset.")
    seen = set()
    for name in names:
        if not name.strip():
            raise UserError("A class needs a name. Type one.")
        if name in seen:
            raise UserError(
                f"There would be two classes called {name!r}. Choose another name, or merge them."
            )
        seen.add(name)
