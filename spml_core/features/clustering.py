"""Group an image's patch tokens into regions, so that a small object has a vector of its own."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from spml_core.features.backbones import REGIONS


def cluster(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """(n, T, D) tokens to each token's cluster (n, T), and each cluster's members (n, K, T).

    One step of k-means on directions, from tokens that are far apart. Long runs would spend the
    clusters on large backgrounds. A cluster that ends up empty keeps its starting token.
    """
    unit = normalize(tokens.float(), dim=-1)
    starts = _far_apart(unit, min(REGIONS, unit.shape[1]))
    alone = one_hot(starts, unit.shape[1]).bool()
    members = alone
    for _ in range(2):
        centres = normalize(members.float() @ unit, dim=-1)
        clusters = (unit @ centres.mT).argmax(-1)
        members = one_hot(clusters, starts.shape[1]).bool().mT
        members = torch.where(members.any(-1, keepdim=True), members, alone)
    return clusters, members


def _far_apart(unit: Tensor, count: int) -> Tensor:
    """(n, count): the most typical token, then always the one least like any chosen so far."""
    images = torch.arange(len(unit), device=unit.device)
    chosen = [(unit.mean(1, keepdim=True) @ unit.mT)[:, 0].argmax(-1)]
    likeness = torch.full_like(unit[..., 0], -torch.inf)
    while len(chosen) < count:
        likeness = likeness.maximum((unit[images, chosen[-1], None] @ unit.mT)[:, 0])
        chosen.append(likeness.argmin(-1))
    return torch.stack(chosen, dim=1)
