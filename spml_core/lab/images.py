"""One image under every bias, and the order in which to browse them."""

from typing import Any

from spml_core.lab import biases
from spml_core.lab.biases import BiasOptions
from spml_core.lab.evidence import pairs_of
from spml_core.workspace.store import Store


def describe_image(store: Store, row: int, options: BiasOptions) -> dict[str, Any]:
    """The image's boxes, and each class's probability under every available bias."""
    dataset, pairs = store.dataset, pairs_of(store)
    boxes = []
    if dataset.boxes is not None:
        own = dataset.boxes.of(row)
        for label, xywh in zip(dataset.boxes.label[own], dataset.boxes.xywh[own], strict=True):
            boxes.append({"class": dataset.classes[label], "xywh": xywh.tolist()})
    names = [dataset.classes[label] for label in pairs.label[pairs.of(row)]]
    probabilities = {
        name: dict(
            zip(
                names,
                biases.resolve(store, name, options).probabilities[pairs.of(row)].tolist(),
                strict=True,
            )
        )
        for name, reason in biases.model_availability(store, options).items()
        if reason is None
    }
    return {"boxes": boxes, "probabilities": probabilities}
