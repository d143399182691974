"""What a loss is, for the built-in ones and for plugins."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Loss:
    """A loss function, and the values of its parameters to search on validation."""

    function: Callable[..., Tensor]
    search: Mapping[str, Sequence[float]] = field(default_factory=dict)
    help: str = ""
    needs_k: bool = False
    learns_labels: bool = False  # gets `Batch.g`, a table of logits that is trained with the model
    starts_low: bool = False  # under `fast`: at each class's labelled share, not at p = 0.5
    threshold: float = 0.5  # for precision and recall
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # of the parameters
    remembers: bool = False  # gets `Batch.memory`, a number for each label that it may change
    after_epoch: Callable[..., None] | None = None  # gets all training images as one batch


def example(loss: Callable[..., Tensor], **parameters: float) -> list[float]:
    """The costs of a named label at p = 0.8 and an unknown one at 0.75, in epoch 2 with k = 1."""
    import torch

    from spml_core.training.batch import Batch

    z, named = torch.tensor([[[0.8, 0.75]]]).logit(), torch.tensor([[[1.0, 0.0]]])
    values = {name: torch.full((1, 1, 1), value) for name, value in parameters.items()}
    costs = loss(Batch(z, named, epoch=2, k=1, g=z, memory=0 * z), **values)
    return [round(cost, 2) + 0 for cost in costs.flatten().tolist()]
