"""What is stored about people's choices: the vocabulary, matched captions and fits."""

from spml_core.bias.choice import Choice
from spml_core.workspace.store import Record

IN_USE = "in-use"  # the key of the one vocabulary and the one fit that a user chose for a dataset


class OwnVocabulary(Record, frozen=True, kw_only=True):
    kind = "vocabulary"
    noun = "word list"
    text: str


class Matches(Record, frozen=True, kw_only=True):
    """Captions matched against a vocabulary. Its arrays are those of `Mentions`."""

    kind = "matches"


class Fit(Record, frozen=True, kw_only=True):
    kind = "fit"
    noun = "fit"
    choice: Choice
    source: str  # whose choices it was fitted to
    images: int  # how many images it was fitted on
    left_out: int = 0  # images of the source that are test images of the dataset that uses it
