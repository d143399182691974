"""What a file would give, before it is added."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from spml_core.errors import UserError
from spml_core.pipeline.datasets.summary import Summary, summary_of
from spml_core.readers.parsing.loader import exists
from spml_core.readers.parsing.values import is_photo_name
from spml_core.readers.parts.choices import Doubt, Proposal
from spml_core.readers.reading import read_dataset

QUICK_BYTES = 50_000_000
QUICK_FILES = 20_000


@dataclass(frozen=True, eq=False)
class Preview:
    proposal: Proposal | None  # of the table that is in doubt, or else of the first
    summary: Summary | None = None
    counts: pd.DataFrame | None = None  # of each class: the images in each state, commonest first
    problem: UserError | None = None  # why there is no summary

    @property
    def doubts(self) -> Sequence[Doubt]:
        return self.proposal.doubts if self.proposal else ()


def is_quick(path: Path) -> bool:
    """Whether it is small enough to be read for a preview without being asked."""
    below = list(islice(path.rglob("*"), QUICK_FILES))
    files = [file for file in [path, *below] if not is_photo_name(file.name) and exists(file)]
    return len(below) < QUICK_FILES and sum(file.stat().st_size for file in files) < QUICK_BYTES


def preview(path: Path, scratch: Path, **options: Any) -> Preview:
    """Takes `read_dataset`'s options. Zips are unpacked in `scratch`."""
    proposals: list[Proposal] = []
    try:
        dataset = read_dataset(path, unpack_to=scratch, proposals=proposals, **options)
    except UserError as error:
        return Preview(proposals[-1] if proposals else None, problem=error)
    states = {
        name: getattr(dataset.labels, name).sum(axis=0) for name in ("present", "absent", "unknown")
    }
    counts = pd.DataFrame({"class": dataset.classes} | states)
    counts = counts.sort_values("present", ascending=False, kind="stable", ignore_index=True)
    return Preview(next(iter(proposals), None), summary_of(path.name, dataset), counts)
