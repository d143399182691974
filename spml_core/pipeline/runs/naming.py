"""Names for studies, rows and columns, which say no more than is needed to tell them apart."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from spml_core.arrays import digest
from spml_core.bias.rules import BIASES
from spml_core.pipeline.features.feature_sets import stored_features
from spml_core.training.losses import LOSSES
from spml_core.training.models import MODELS, PAPER_MODEL
from spml_core.training.protocols import ALGORITHM_VERSION, PROTOCOLS
from spml_core.workspace.specs import Method, Setup
from spml_core.workspace.store import Store

BASELINE = "uniform"  # the bias that the others are set against
Place = tuple[str, str]  # a cell's row and column


def study_title(store: Store, study: Setup, unextracted: str = "") -> str:
    features = {record.key: name for name, record in stored_features(store).items()}
    protocol = study.protocol
    parts = [features.get(study.features, unextracted), protocol.name]
    usual = PROTOCOLS.get(protocol.name, protocol)
    if protocol.learning_rates != usual.learning_rates:
        parts.append("lr " + _values(protocol.learning_rates))
    if protocol.batch_sizes != usual.batch_sizes:
        parts.append("batch " + _values(protocol.batch_sizes))
    if protocol.epochs != usual.epochs:
        parts.append(f"{protocol.epochs} epochs")
    if study.validation != "full":
        parts.append("single-positive validation")
    if study.answers:
        parts.append(study.answers.describe())
    if study.checked:
        parts.append(f"{study.checked:,} labels of each class checked (simulated)")
    if study.algorithm != ALGORITHM_VERSION:
        parts.append(f"algorithm {study.algorithm}")
    return ", ".join(parts)


def method_labels(methods: set[Method]) -> dict[Method, str]:
    def details(method: Method) -> list[str]:
        search = [f"{name} {_values(values)}" for name, values in method.search]
        source = [f"source {digest(method.source)[:6]}"] if method.source else []
        described = [f"described {digest(method.descriptions)[:4]}"] * bool(method.descriptions)
        return search + source + described + ([f"k {method.k:.3g}"] if method.k else [])

    def place(method: Method) -> tuple[int, int]:
        return _place(method.model, MODELS), _place(method.loss, LOSSES)

    labels = {}
    for method in sorted(methods, key=lambda m: (*place(m), m.name, m.descriptions, details(m))):
        siblings = [details(other) for other in methods if other.name == method.name]
        differences = [d for d in details(method) if not all(d in other for other in siblings)]
        labels[method] = method.name + (f" ({'; '.join(differences)})" if differences else "")
    return told_apart(labels)


def row_hue(method: Method) -> str:
    """The name whose colour a row has: its loss's, unless it has another built-in model."""
    return method.model if method.model in MODELS.keys() - {PAPER_MODEL} else method.loss


def bias_labels(notes: dict[tuple[str, str], str]) -> dict[tuple[str, str], str]:
    variants = Counter(bias for bias, _ in notes)
    order = sorted(notes, key=lambda key: (not key[1], _place(key[0], BIASES), key))
    return told_apart(
        {
            key: key[0] + (f" ({notes[key]})" if variants[key[0]] > 1 and key[1] else "")
            for key in order
        }
    )


def told_apart(labels: dict[Any, str]) -> dict[Any, str]:
    uses = Counter(labels.values())
    return {
        item: label if uses[label] == 1 else f"{label} #{digest(item)[:4]}"
        for item, label in labels.items()
    }


def _place(name: str, known: Iterable[str]) -> int:
    return [*known, name].index(name)


def _values(values: Iterable[float]) -> str:
    return "/".join(f"{value:g}" for value in values)
