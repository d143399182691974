"""One image: its boxes, its captions, and its classes under every bias."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from spml_core.bias.pairs import centre_distances
from spml_core.bias.vocabulary import Mention, Vocabulary
from spml_core.datasets.dataset import Dataset
from spml_core.studies.labels import biases, evidence
from spml_core.studies.labels.biases import Bias, BiasOptions
from spml_core.workspace.label_sets import LabelSet, named_classes
from spml_core.workspace.store import Store

# Paging through images reads every label set and needs the vocabulary each time.
_named = lru_cache(maxsize=128)(named_classes)
_vocabulary = lru_cache(maxsize=2)(Vocabulary)


def describe_image(store: Store, row: int, options: BiasOptions) -> dict[str, Any]:
    """The image's boxes, and each class's probability under every available bias."""
    table = boxes(store.dataset, row)
    shown = [biases.resolve(store, name, options) for name in biases.showable(store, options)]
    return {
        "boxes": [
            {"class": name, "xywh": xywh}
            for name, *xywh in table[["class", "x", "y", "w", "h"]].to_numpy().tolist()
        ],
        "probabilities": probabilities(store, row, shown).to_dict(),
    }


def boxes(dataset: Dataset, row: int) -> pd.DataFrame:
    """Columns: class, x, y, w, h, area, and distance from the image's centre; all in pixels."""
    labels, xywh = [], np.empty((0, 4))
    if dataset.boxes is not None:
        own = dataset.boxes.of(row)
        labels, xywh = dataset.boxes.label[own].tolist(), dataset.boxes.xywh[own].astype(float)
    table = pd.DataFrame(xywh, columns=["x", "y", "w", "h"])
    table.insert(0, "class", [dataset.classes[label] for label in labels])
    distances = centre_distances(xywh, dataset.sizes[[row]])
    return table.assign(area=table["w"] * table["h"], distance=distances)


def probabilities(store: Store, row: int, shown: Sequence[Bias]) -> pd.DataFrame:
    """A row for each class of the image, and a column for each bias."""
    entries = evidence.pairs_of(store).of(row)
    columns = {bias.name: bias.probabilities[entries] for bias in shown}
    return pd.DataFrame(columns, index=_classes(store, row))


def numbers(store: Store, row: int, shown: Sequence[Bias]) -> pd.DataFrame:
    """What the probabilities are made from, for each class of the image."""
    pairs = evidence.pairs_of(store)
    entries = pairs.of(row)
    cues = ("boxes", "area", "area_share", "mask_area", "distance", "closeness")
    columns = {cue: getattr(pairs, cue)[entries] for cue in cues if store.dataset.boxes}
    for bias in shown:
        if bias.frequencies is not None:
            columns[f"f_i ({bias.name})"] = np.take(bias.frequencies, pairs.label[entries])
    if any(bias.name == "caption" for bias in shown):
        columns["first_mentions"] = evidence.caption_answers(store).first[entries]
    return pd.DataFrame(columns, index=_classes(store, row)).dropna(axis=1, how="all")


def drawn(store: Store, row: int) -> pd.DataFrame:
    """The class that each stored label set names here: bias, seed, class, note and variant."""
    classes = store.dataset.classes
    rows = [
        (each.bias, None if each.imported else each.seed, classes[label], each.note, each.variant)
        for each in store.all(LabelSet)
        if (label := _named(store, each)[row]) >= 0
    ]
    table = pd.DataFrame(rows, columns=["bias", "seed", "class", "note", "variant"])
    return table.astype({"seed": "Int64"})


def captions(store: Store, row: int) -> list[tuple[str, list[Mention]]]:
    """Each caption of the image, with where it mentions the image's classes."""
    dataset = store.dataset
    if dataset.captions is None:
        return []
    start, stop = np.searchsorted(dataset.captions.image, [row, row + 1])
    vocabulary = _vocabulary(evidence.vocabulary_text(store), dataset.classes)
    present = np.flatnonzero(dataset.labels.present[row]).tolist()
    return [
        (text, vocabulary.mentions(text, present)) for text in dataset.captions.text[start:stop]
    ]


def _classes(store: Store, row: int) -> pd.Index:
    labels = np.flatnonzero(store.dataset.labels.present[row])
    return pd.Index([store.dataset.classes[label] for label in labels], name="class")
