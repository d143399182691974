"""What captions say of the classes that their images contain."""

from dataclasses import dataclass

import numpy as np

from spml_core.arrays import Ints
from spml_core.bias.pairs import Pairs
from spml_core.bias.vocabulary import Vocabulary
from spml_core.datasets.dataset import Captions


@dataclass(frozen=True, eq=False)
class Mentions:
    """What people said of each image: its captions, or the classes that annotators named."""

    given: Ints  # (N,) how many answers the image has
    first: Ints  # (P,) how many of them name this class first
    named: Ints  # (P,) how many name it anywhere


def match_captions(pairs: Pairs, captions: Captions, vocabulary: Vocabulary) -> Mentions:
    labels, starts = pairs.label.tolist(), pairs.starts.tolist()
    first, named = [0] * len(pairs), [0] * len(pairs)
    for image, text in zip(captions.image.tolist(), captions.text, strict=True):
        present = labels[starts[image] : starts[image + 1]]
        for rank, label in enumerate(dict.fromkeys(vocabulary.labels(text, present))):
            entry = starts[image] + present.index(label)
            named[entry] += 1
            first[entry] += rank == 0
    given = np.bincount(captions.image, minlength=len(starts) - 1)
    return Mentions(given, np.array(first, np.int32), np.array(named, np.int32))


def match_labels(pairs: Pairs, named: Ints) -> Mentions:
    """The same counts for one named class in each image, -1 where there is none."""
    entries = pairs.find(np.arange(len(named)), named)
    counts = np.bincount(entries[entries >= 0], minlength=len(pairs))
    return Mentions((named >= 0).astype(np.int64), counts, counts)
