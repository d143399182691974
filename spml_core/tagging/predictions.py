"""Finding the photographs to tag, and what a model says about them."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spml_core.arrays import Array, Bools, Floats
from spml_core.datasets.notes import tally
from spml_core.errors import UserError, look_up
from spml_core.readers.file_kinds import OTHER, TEXT, VIDEO, why_no_picture
from spml_core.readers.parsing.loader import Loader
from spml_core.text import counted
from spml_core.training.calibration import Calibration

Photos = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class PhotoList:
    """The files that were given to tag, sorted by what can be told without decoding them."""

    names: list[str]
    files: list[str]  # the path for each name
    problems: dict[str, str] = field(default_factory=dict)  # these three as in `Predictions`
    not_pictures: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's tags for some photographs, and an account of the files that were not tagged.

    Attributes:
        classes: The model's classes, in the order of all columns.
        file_names, files: The names and the paths of the photographs that were tagged.
        scores: (photographs, classes) the model's scores, before calibration.
        about: Which model this is, how accurate it is, and what has changed since its training.
        problems: For each picture that could not be read, by name, a sentence that says why.
        not_pictures: For each other file in the folders, by name, what kind of file it is.
        skipped: A sentence on each kind of thing that was not searched, such as a recycle bin.
        warnings: Doubts about the photographs that were tagged, or about the model.

    Example:
        >>> found = Tagger.load("model.npz").predict("photos")  # doctest: +SKIP
        >>> dict(zip(found.file_names, found.labels))  # doctest: +SKIP
        {'1.jpg': ['dog', 'ball'], '2.jpg': []}
    """

    classes: tuple[str, ...]
    file_names: list[str]
    files: list[str]
    scores: Floats
    calibration: Calibration
    about: str
    region_scores: Floats | None = None  # (photographs, regions, classes)
    clusters: Array | None = None  # (photographs, rows, columns) each patch's region
    problems: dict[str, str] = field(default_factory=dict)
    not_pictures: dict[str, str] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.file_names)

    @property
    def probabilities(self) -> Floats:
        """(photographs, classes) the probability that each class is in each photograph."""
        return self.calibration.probabilities(self.scores)

    @property
    def predicted(self) -> Bools:
        """(photographs, classes) True where the probability reaches the class's threshold."""
        return self.calibration.predicted(self.scores)

    @property
    def labels(self) -> list[list[str]]:
        """Each photograph's classes, the likeliest first."""
        return [
            [self.classes[label] for label in np.argsort(-chances, kind="stable") if chosen[label]]
            for chances, chosen in zip(self.probabilities, self.predicted, strict=True)
        ]

    def describe(self) -> str:
        """Say how many photographs were tagged, and how many files were not."""
        counts = self.predicted.sum(axis=1)
        text = (
            f"Tagged {counted(len(self), 'photograph')}, with {counts.mean():.1f} tags on average; "
            f"{(counts == 0).sum():,} got no tag."
        )
        if self.problems:
            text += f" {counted(len(self.problems), 'picture')} could not be read."
        if self.not_pictures:
            text += f" {counted(len(self.not_pictures), 'other file')} held no picture."
        return text + " Some files or folders were skipped." * bool(self.skipped)

    def left_out(self) -> list[str]:
        """Return sentences that account for every file that was not tagged, by cause."""
        return [*self.problems.values(), *by_kind(self.not_pictures), *self.skipped]

    def heat_map(self, photograph: int, class_name: str) -> Floats | None:
        """Return the (rows, columns) probability of a class in each patch of a photograph.

        `photograph` is an index into `file_names`. A model without regions gives None.
        """
        if self.region_scores is None or self.clusters is None:
            return None
        column = look_up("class", class_name, {name: at for at, name in enumerate(self.classes)})
        regions = self.calibration.probabilities(self.region_scores[photograph])
        return np.asarray(regions[self.clusters[photograph], column])

    def records(self) -> list[dict[str, Any]]:
        """Return `file_name`, `labels` and `scores` (probabilities) for each photograph."""
        chances = self.probabilities.round(6).tolist()
        return [
            {"file_name": name, "labels": labels, "scores": dict(zip(self.classes, p, strict=True))}
            for name, labels, p in zip(self.file_names, self.labels, chances, strict=True)
        ]

    def table(self) -> pd.DataFrame:
        """Return the columns file_name, labels (joined by semicolons), and one for each class."""
        which = pd.DataFrame({"file_name": self.file_names, "labels": map("; ".join, self.labels)})
        return pd.concat(
            [which, pd.DataFrame(self.probabilities.round(4), None, self.classes)], axis=1
        )


def find_photos(photos: Photos, within: Path | None = None) -> PhotoList:
    """List the pictures among some files and in some folders. Nothing outside `within` is read.

    Each is named by its path within its folder, or by its whole path if those names repeat.
    """
    loader, names, causes = Loader([within] if within else []), {}, {}
    for given in [photos] if isinstance(photos, str | Path) else photos:
        path = Path(os.path.abspath(os.path.expanduser(given)))  # noqa: PTH100, PTH111
        if not loader.allows(path):
            loader.check(path)  # which says so
        if not os.path.isdir(path):  # noqa: PTH112
            names[str(path)], causes[str(path)] = path.name, ""  # decoding will tell
            continue
        for file in loader.files_in(path, linked_photos=True):
            names[file] = Path(file).relative_to(path).as_posix()
            causes.setdefault(file, why_no_picture(file))
    if len(set(names.values())) < len(names):
        names = {file: file for file in names}
    problems, others = {}, {}
    for file, cause in causes.items():
        if cause in (TEXT, OTHER, VIDEO):
            others[names[file]] = cause
        elif cause:
            problems[names[file]] = f"{names[file]} cannot be read: it is a file {cause}."
    files, skipped = [file for file in names if not causes[file]], list(map(str, loader.notes))
    if not files:
        found = [*list(problems.values())[:1], *by_kind(others), *skipped]
        raise UserError(" ".join(["There are no photographs to tag.", *found]))
    return PhotoList([names[file] for file in files], files, problems, others, skipped)


def by_kind(not_pictures: dict[str, str]) -> list[str]:
    """Return a sentence for each kind of file, with a count and the first names."""
    names = defaultdict(list)
    for name, cause in not_pictures.items():
        names[cause].append(name)
    return [tally(each, "file", f"{cause} not tagged") for cause, each in names.items()]
