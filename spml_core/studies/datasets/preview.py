"""What a file would give, before it is added."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from spml_core.datasets.formats.choices import Proposal
from spml_core.datasets.reading import read_dataset
from spml_core.errors import UserError
from spml_core.studies.datasets.summary import Summary, summary_of


@dataclass(frozen=True, eq=False)
class Preview:
    proposal: Proposal | None  # of the table that is in doubt, or else of the first
    summary: Summary | None = None
    counts: pd.DataFrame | None = None  # of each class: the images in each state, commonest first
    problem: UserError | None = None  # why there is no summary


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
