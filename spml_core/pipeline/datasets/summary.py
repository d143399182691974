"""What a dataset holds."""

from dataclasses import dataclass, replace

import numpy as np

from spml_core.datasets.dataset import Dataset
from spml_core.datasets.notes import Note
from spml_core.pipeline.stores import dataset_names, open_store
from spml_core.text import counted
from spml_core.workspace.files import Damaged
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace

LISTED = ["name", "images", "classes", "boxes", "photographs", "synthetic", "source"]


@dataclass(frozen=True)
class Summary:
    name: str
    images: int
    boxes: int
    classes: list[str]
    splits: dict[str, int]
    warnings: list[Note]  # the import report
    classes_per_image: float  # over the images that have a label
    unknown_labels: int
    photographs: int
    captions: int
    clicks: int
    synthetic: bool
    source: str
    version: int = 1  # each update or edit of the classes makes a new one


def list_datasets(workspace: Workspace) -> list[dict[str, object]]:
    def row(name: str) -> dict[str, object]:
        try:
            summary = summarise(open_store(workspace, name))
        except Damaged as error:  # which must not hide the others
            return dict.fromkeys(LISTED) | {"name": name, "source": error.message}
        return {key: getattr(summary, key) for key in LISTED} | {"classes": len(summary.classes)}

    return [row(name) for name in dataset_names(workspace)]


def summarise(store: Store) -> Summary:
    return replace(summary_of(store.name, store.dataset), version=store.version)


def _carved_splits(dataset: Dataset) -> list[Note]:
    splits = dataset.splits
    val, test = (counted(len(rows), "image") for rows in (splits.val, splits.test))
    texts: dict[tuple[str, ...], str] = {
        ("val", "test"): f"The data has no splits of its own, so {val} were set aside at random "
        f"for validation and {test} for testing.",
        ("val",): f"The data has two splits of its own, and three are needed. The second is the "
        f"test split, and {val} of the first were set aside at random for validation.",
        ("test",): f"The data has no test split, so {test} of the training split were set aside "
        "at random for testing.",
    }
    is_own = splits.carved in texts and not (dataset.synthetic or dataset.preset)
    return [Note(texts[splits.carved], "splits")] if is_own else []


def summary_of(name: str, dataset: Dataset) -> Summary:
    notes = [*dataset.notes, *_carved_splits(dataset)]
    if reason := dataset.why_untrainable():
        notes.append(Note(f"It can be browsed but not trained on: {reason}."))
    counts = dataset.labels.present.sum(axis=1)
    return Summary(
        name=name,
        images=len(dataset),
        boxes=len(dataset.boxes.image) if dataset.boxes else 0,
        classes=list(dataset.classes),
        splits={split: len(rows) for split, rows in dataset.splits.by_name().items()},
        warnings=notes,
        classes_per_image=float(counts.sum() / max(np.count_nonzero(counts), 1)),
        unknown_labels=int(dataset.labels.unknown.sum()),
        photographs=len(dataset) if dataset.synthetic else sum(map(bool, dataset.photos)),
        captions=len(dataset.captions.text) if dataset.captions else 0,
        clicks=len(dataset.clicks.image) if dataset.clicks else 0,
        synthetic=dataset.synthetic,
        source=dataset.source,
    )
