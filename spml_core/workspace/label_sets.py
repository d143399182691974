"""Stored label sets."""

from spml_core.arrays import Ints
from spml_core.workspace.store import Record, Store


class LabelSet(Record, frozen=True, kw_only=True):
    """One named class for each image. Its array `named` is (N,), -1 where none was named."""

    kind = "labels"
    bias: str
    seed: int
    variant: str  # equal for label sets drawn from the same probabilities, whatever their seed
    note: str = ""  # what tells this variant from others: the source of f_i, or the exponents
    frequencies: tuple[float, ...] | None = None  # f_i, where the bias uses it
    fallbacks: int = 0  # images whose weights were all 0
    imported: bool = False  # a user's own labels, which no seed changes


def named_classes(store: Store, label_set: LabelSet) -> Ints:
    return store.arrays(label_set)["named"]
