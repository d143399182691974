"""The losses. Each returns the cost of every label, (H, B, L); the engine takes the mean.

Parameters arrive as (H, 1, 1) tensors, one value for each head. Only tensor methods are used, so
that the dashboard can list the losses without importing torch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from spml_core.training.batch import Batch


@dataclass(frozen=True)
class Loss:
    """A loss function, and the values of its parameters to search on validation."""

    function: Callable[..., Tensor]
    search: Mapping[str, Sequence[float]] = field(default_factory=dict)
    help: str = ""
    needs_k: bool = False
    learns_labels: bool = False  # gets `Batch.g`, a table of logits that is trained with the head
    starts_low: bool = False  # under `fast`: at each class's labelled share, not at p = 0.5
    threshold: float = 0.5  # for precision and recall


def assume_negative(b: Batch) -> Tensor:
    return b.cost(named=-b.log_p, unknown=-b.log_not_p)


def label_smoothing(b: Batch, smoothing: Tensor) -> Tensor:
    absent = b.cross_entropy(smoothing)
    return b.cost(named=b.cross_entropy(1 - smoothing), unknown=absent, negative=absent)


def online_label_estimation(b: Batch) -> Tensor:
    def towards(a: Batch, other: Batch) -> Tensor:
        known = a.cost(named=-a.log_p, unknown=0)
        return known + a.cross_entropy(other.p.detach()) + positives_penalty(a)

    assert b.g is not None
    estimate = b.at(b.g)
    return (towards(b, estimate) + towards(estimate, b)) / 2


def entropy_maximisation(b: Batch, alpha: Tensor) -> Tensor:
    entropy = b.cross_entropy(b.p)
    return b.cost(named=-b.log_p, unknown=-alpha * entropy)


def weak_negatives(b: Batch, weight: Tensor) -> Tensor:
    return b.cost(named=-b.log_p, unknown=-weight * b.log_not_p / (b.classes - 1))


def expected_positives(b: Batch, strength: Tensor) -> Tensor:
    return b.cost(named=-b.log_p, unknown=0) + strength * positives_penalty(b)


def hill(b: Batch, margin: Tensor) -> Tensor:
    r = b.at(b.z - margin)
    return b.cost(named=-((1 - r.p) ** 2) * r.log_p, unknown=(1.5 - b.p) * b.p**2)


def asymmetric(b: Batch, focus: Tensor, shift: Tensor) -> Tensor:
    r = (b.p - shift).clamp(0, 1 - 1e-7)
    return b.cost(named=-b.log_p, unknown=-(r.detach() ** focus) * (-r).log1p())


def reject_large_losses(b: Batch, rate: Tensor) -> Tensor:
    large = b.likeliest_unknown(rate * (b.epoch - 1))
    return b.cost(named=-b.log_p, unknown=-(1 - large) * b.log_not_p)


def correct_large_losses(b: Batch, rate: Tensor) -> Tensor:
    large = b.likeliest_unknown(rate * (b.epoch - 1))
    return b.cost(named=-b.log_p, unknown=b.cross_entropy(large))


def positives_penalty(b: Batch) -> Tensor:
    """R(p) = (batch mean of the sum over classes of p, minus k)^2 / L^2"""
    assert b.k is not None
    return (b.p.sum(-1, keepdim=True).mean(-2, keepdim=True) - b.k) ** 2 / b.classes**2


# The first value of each parameter is the published one.
LOSSES = {
    "an": Loss(assume_negative, help="Assume negative: every unknown label counts as absent."),
    "an-ls": Loss(
        label_smoothing,
        {"smoothing": [0.1]},
        "Assume negative, with label smoothing to soften its mistakes.",
    ),
    "role": Loss(
        online_label_estimation,
        help="Regularised online label estimation: learns the unknown labels as it trains.",
        needs_k=True,
        learns_labels=True,
    ),
    "em": Loss(
        entropy_maximisation,
        {"alpha": [0.1]},
        "Entropy maximisation: stays undecided about unknown labels.",
        threshold=0.75,
    ),
    "wan": Loss(
        weak_negatives,
        {"weight": [1, 8]},
        "Weak assume negative: an image's unknown labels together weigh as `weight` positives.",
    ),
    "epr": Loss(
        expected_positives,
        {"strength": [1, 30]},
        "Expected positive regularisation: ignores unknown labels, but predicts k an image.",
        needs_k=True,
        starts_low=True,
    ),
    "hill": Loss(
        hill,
        {"margin": [1, 0]},
        "Hill: lets go of unknown labels that look clearly positive.",
        starts_low=True,
    ),
    "asl": Loss(
        asymmetric,
        {"focus": [4, 1], "shift": [0.05]},
        "Asymmetric loss: ignores unknown labels that already look clearly negative.",
    ),
    "ll-r": Loss(
        reject_large_losses,
        {"rate": [0.005, 0.0005]},
        "Large-loss rejection: drops a growing share of the likeliest unknown labels.",
    ),
    "ll-ct": Loss(
        correct_large_losses,
        {"rate": [0.002, 0.0002]},
        "Large-loss correction: turns a growing share of the likeliest unknown labels positive.",
    ),
}
PAPER_LOSSES = ("an", "an-ls", "role", "em")
