"""Finding the photographs to tag, and what a model says of them."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from spml_core.arrays import Array, Bools, Floats
from spml_core.errors import UserError
from spml_core.readers.limits import SUFFIXES
from spml_core.readers.parsing.loader import Loader
from spml_core.text import counted
from spml_core.training.calibration import Calibration

# Cameras write these too. They are reported as unreadable, and not passed over in silence.
UNREAD = (".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".jxl")
Photos = str | Path | Iterable[str | Path]


@dataclass(frozen=True, eq=False)
class Predictions:
    """Of the photographs that could be read."""

    classes: tuple[str, ...]
    file_names: list[str]
    files: list[str]  # their paths
    scores: Floats  # (photographs, L) as the model gave them
    calibration: Calibration
    about: str  # the model, and how good it is
    region_scores: Floats | None = None  # (photographs, K, L)
    clusters: Array | None = None  # (photographs, rows, columns)
    problems: dict[str, str] = field(default_factory=dict)  # of the others, by file name
    warnings: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.file_names)

    @property
    def probabilities(self) -> Floats:
        return self.calibration.probabilities(self.scores)

    @property
    def predicted(self) -> Bools:
        return self.calibration.predicted(self.scores)

    @property
    def labels(self) -> list[list[str]]:
        """Each photograph's classes, the likeliest first."""
        return [
            [self.classes[label] for label in np.argsort(-chances, kind="stable") if chosen[label]]
            for chances, chosen in zip(self.probabilities, self.predicted, strict=True)
        ]

    def describe(self) -> str:
        counts = self.predicted.sum(axis=1)
        unread = f" {len(self.problems):,} more could not be read." * bool(self.problems)
        return (
            f"{counted(len(self), 'photograph')}, with {counts.mean():.1f} tags on average; "
            f"{(counts == 0).sum():,} got none.{unread}"
        )

    def heat_map(self, photograph: int, class_name: str) -> Floats | None:
        """(rows, columns) each patch's probability; None where the model sees no regions."""
        if self.region_scores is None or self.clusters is None:
            return None
        regions = self.calibration.probabilities(self.region_scores[photograph])
        return np.asarray(regions[self.clusters[photograph], self.classes.index(class_name)])

    def records(self) -> list[dict[str, Any]]:
        chances = self.probabilities.round(6).tolist()
        return [
            {"file_name": name, "labels": labels, "scores": dict(zip(self.classes, p, strict=True))}
            for name, labels, p in zip(self.file_names, self.labels, chances, strict=True)
        ]

    def table(self) -> pd.DataFrame:
        """file_name, labels (joined by semicolons), and each class's probability."""
        which = pd.DataFrame({"file_name": self.file_names, "labels": map("; ".join, self.labels)})
        return pd.concat(
            [which, pd.DataFrame(self.probabilities.round(4), None, self.classes)], axis=1
        )


def find_photos(photos: Photos, within: Path | None = None) -> tuple[list[str], list[str]]:
    """Names and paths. A name is the file's, or its path within a folder, unless those repeat."""
    loader, found = Loader([within] if within else []), {}
    for given in [photos] if isinstance(photos, str | Path) else photos:
        path = Path(os.path.abspath(os.path.expanduser(given)))  # noqa: PTH100, PTH111
        if not loader.allows(path):
            loader.check(path)  # says so
        if not os.path.isdir(path):  # noqa: PTH112
            found[str(path)] = path.name
            continue
        files = [file for file in loader.files_in(path) if file.lower().endswith(SUFFIXES + UNREAD)]
        if not files:
            raise UserError(" ".join([f"{given} holds no photographs.", *map(str, loader.notes)]))
        found |= {file: Path(file).relative_to(path).as_posix() for file in files}
    if not found:
        raise UserError("Name the photographs to tag: files or folders.")
    return list(found.values() if len(set(found.values())) == len(found) else found), list(found)
