"""One image: its labels, boxes and captions, and its classes under every bias."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import Any

import numpy as np

from spml_core.bias.vocabulary import Vocabulary
from spml_core.pipeline.labels import evidence
from spml_core.pipeline.labels.biases import Bias
from spml_core.pipeline.thumbnails import Rows, boxes
from spml_core.workspace.label_sets import LabelSet, named_classes
from spml_core.workspace.store import Store

_CUES = ("boxes", "area", "area_share", "mask_area", "distance", "closeness")
# Paging through images reads every label set and needs the vocabulary each time.
_named = lru_cache(maxsize=128)(named_classes)
_vocabulary = lru_cache(maxsize=2)(Vocabulary)


@dataclass(frozen=True)
class Picture:
    """Probabilities and cues are empty where a label is unknown: it could be the one named."""

    id: str
    file_name: str
    size: list[float]  # the declared width and height, 0 where unknown
    split: str
    labels: dict[str, list[str]]  # the classes that are present, absent and unknown
    boxes: Rows  # class, xywh
    probabilities: dict[str, dict[str, float]]  # by bias, then class
    cues: dict[str, dict[str, float]]  # what they are made from: by cue, then class
    drawn: Rows  # by each stored label set: bias, seed, class, note
    captions: Rows  # text, and mentions: class, start, stop


def describe(store: Store, row: int, shown: Sequence[Bias]) -> Picture:
    dataset, pairs = store.dataset, evidence.pairs_of(store)
    entries, labels = pairs.of(row), dataset.labels[row : row + 1]
    names = [dataset.classes[label] for label in pairs.label[entries]]
    cues = {cue: getattr(pairs, cue)[entries] for cue in _CUES if dataset.boxes}
    for bias in shown:
        if bias.frequencies is not None:
            cues[f"f_i ({bias.name})"] = np.take(bias.frequencies, pairs.label[entries])
        if bias.name == "caption":
            cues["first_mentions"] = evidence.caption_answers(store).first[entries]

    def by_class(values: Any) -> dict[str, float]:
        return dict(zip(names, values.tolist(), strict=True))

    return Picture(
        id=dataset.image_ids[row],
        file_name=dataset.file_names[row],
        size=dataset.sizes[row].tolist(),
        split=str(dataset.split_names[row]),
        labels={
            state: list(compress(dataset.classes, getattr(labels, state)[0]))
            for state in ("present", "absent", "unknown")
        },
        boxes=boxes(dataset, row),
        probabilities={bias.name: by_class(bias.probabilities[entries]) for bias in shown},
        cues={cue: by_class(values) for cue, values in cues.items() if not np.isnan(values).all()},
        drawn=[
            {"bias": each.bias, "seed": None if each.imported else each.seed}
            | {"class": dataset.classes[label], "note": each.note}
            for each in store.all(LabelSet)
            if (label := _named(store, each)[row]) >= 0
        ],
        captions=captions(store, row),
    )


def captions(store: Store, row: int) -> Rows:
    dataset = store.dataset
    if dataset.captions is None:
        return []
    first, last = np.searchsorted(dataset.captions.image, [row, row + 1])
    vocabulary = _vocabulary(evidence.vocabulary_text(store), dataset.classes)
    present = np.flatnonzero(dataset.labels.present[row]).tolist()
    return [
        {
            "text": text,
            "mentions": [
                {"class": dataset.classes[label], "start": start, "stop": stop}
                for label, start, stop in vocabulary.mentions(text, present)
            ],
        }
        for text in dataset.captions.text[first:last]
    ]
