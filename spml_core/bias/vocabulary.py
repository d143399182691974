"""Finding the classes that captions mention. vocabulary.txt describes the word list's format."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from spml_core.arrays import Ints
from spml_core.bias.pairs import Pairs
from spml_core.datasets.dataset import Captions
from spml_core.errors import UserError

_WORD = re.compile(r"[^\W_]+")
_IRREGULAR = {"man": "men", "child": "children", "mouse": "mice", "fe": "ves", "lf": "lves"}

Words = tuple[str, ...]


class Mention(NamedTuple):
    label: int
    start: int  # characters of the caption
    stop: int


@cache
def built_in_vocabulary() -> str:
    return files(__package__).joinpath("vocabulary.txt").read_text(encoding="utf-8")


@lru_cache(maxsize=8192)
def usual_name(name: str) -> str:
    """Return one spelling for a class that datasets name differently, such as Sofa and couch."""
    return _spellings().get(joined := "".join(_words(name)), joined)


@cache
def _spellings() -> dict[str, str]:
    groups = (["".join(_words(n)) for n in names] for names, _ in _entries(built_in_vocabulary()))
    return {other: first for first, *others in groups for other in others}


class Vocabulary:
    """Finds classes in captions: whole words, plurals and synonyms, the longest phrase first."""

    def __init__(self, text: str, classes: Sequence[str]) -> None:
        self._labels: dict[Words, list[int]] = {}
        self.listed: set[int] = set()  # the classes that have a line
        labels_of: dict[Words, list[int]] = {}
        for label, name in enumerate(classes):
            labels_of.setdefault(_words(name), []).append(label)
            self._add(re.sub(r"\(.*\)", "", name), [label])  # LVIS writes "bow_(weapon)"
        for names, phrases in _entries(text):
            # A line of another dataset's class still takes up its words: a hot dog is no dog.
            labels = [label for name in names for label in labels_of.get(_words(name), [])]
            self.listed.update(labels)
            for phrase in (*names, *phrases):
                self._add(phrase, labels)
        self._longest: dict[str, int] = {}
        for words in sorted(self._labels, key=len):
            self._longest[words[0]] = len(words)

    def labels(self, caption: str, present: Container[int]) -> list[int]:
        """Return the classes among `present` that a caption mentions, in the caption's order."""
        return [label for label, _, _ in self._scan(_words(caption), present)]

    def mentions(self, caption: str, present: Container[int]) -> list[Mention]:
        """Return the same classes as `labels`, each with its position in the caption."""
        found = list(_WORD.finditer(caption))
        return [
            Mention(label, found[first].start(), found[last].end())
            for label, first, last in self._scan(_words(caption), present)
        ]

    def _scan(self, words: Words, present: Container[int]) -> Iterator[tuple[int, int, int]]:
        taken = 0
        for at, word in enumerate(words):
            if at < taken or word not in self._longest:
                continue
            for stop in range(min(at + self._longest[word], len(words)), at, -1):
                if (labels := self._labels.get(words[at:stop])) is not None:
                    taken = stop
                    if meant := [label for label in labels if label in present]:
                        yield meant[0], at, stop - 1
                    break

    def _add(self, phrase: str, labels: list[int]) -> None:
        if words := _words(phrase):
            for last in (words[-1], *_plurals(words[-1])):
                self._labels.setdefault((*words[:-1], last), []).extend(labels)


def _words(text: str) -> Words:
    return tuple(map(str.lower, _WORD.findall(text)))


def _plurals(word: str) -> Iterator[str]:
    yield word + ("es" if word.endswith(("s", "x", "z", "ch", "sh")) else "s")
    if word.endswith("o"):
        yield word + "es"
    if re.search("[^aeiou]y$", word):
        yield word[:-1] + "ies"
    for singular, plural in _IRREGULAR.items():
        if word.endswith(singular):
            yield word.removesuffix(singular) + plural


def _entries(text: str) -> Iterator[tuple[list[str], list[str]]]:
    for number, line in enumerate(text.splitlines(), start=1):
        if not (line := line.partition("#")[0].strip()):
            continue
        names, colon, phrases = line.partition(":")
        if not colon:
            raise UserError(
                f"Line {number} of the vocabulary has no colon: {line[:40]!r}. "
                "Write each line as `class: word, another word`."
            )
        yield names.split("/"), re.split("[,;]", phrases)


@dataclass(frozen=True, eq=False)
class Mentions:
    """What people said of each image: its captions, or the classes that annotators named."""

    given: Ints  # (N,) how many answers the image has
    first: Ints  # (P,) how many of them name this class first
    named: Ints  # (P,) how many name it anywhere


def match_captions(pairs: Pairs, captions: Captions, vocabulary: Vocabulary) -> Mentions:
    """Count how often each image's captions mention each of its classes, first and anywhere."""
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
    """Return the same counts for one named class per image. In `named`, -1 means no answer."""
    entries = pairs.find(np.arange(len(named)), named)
    counts = np.bincount(entries[entries >= 0], minlength=len(pairs))
    return Mentions((named >= 0).astype(np.int64), counts, counts)
