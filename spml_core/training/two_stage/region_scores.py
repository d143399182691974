"""Scores of regions and of names, in NumPy, so that the dashboard can compute them."""

from collections.abc import Callable

import numpy as np

from spml_core.arrays import Array, Floats
from spml_core.training.features import Features, blocks

SHORTEST = 1e-3  # a region this near the centre has no direction to speak of


def by_blocks(features: Features, score: Callable[[Floats, Floats], Floats]) -> Floats:
    """Join what `score` makes of each block's pooled vectors (n, D) and regions (n, K, D)."""
    pooled, regions = features.pooled, features.require_regions()
    return np.concatenate(
        [
            score(pooled[b].astype(np.float32), regions[b].astype(np.float32))
            for b in blocks(regions)
        ]
    )


def layer_scores(regions: Floats, centre: Floats, weight: Floats, bias: Floats) -> Floats:
    """(n, K, L): a linear layer on each region, centred and scaled to the length sqrt(D)."""
    centred = regions - centre
    stretch = len(centre) ** 0.5 / _lengths(centred)
    return np.asarray(_product(centred, weight) * stretch + bias)


def name_scores(pooled: Floats, regions: Floats, text: Floats) -> Floats:
    """(n, K, L): t(region) + t(whole image), with t the log-softmax over the classes' names."""

    def t(vectors: Floats) -> Array:
        logits = _product(vectors, text) / _lengths(vectors)
        logits -= logits.max(axis=-1, keepdims=True)
        return np.asarray(logits - np.log(np.exp(logits).sum(axis=-1, keepdims=True)))

    return np.asarray(t(regions) + t(pooled)[:, None])


def _product(vectors: Floats, matrix: Floats) -> Floats:
    """As one matrix product, which is several times faster than one for each image."""
    flat = vectors.reshape(-1, vectors.shape[-1]) @ matrix.T
    return flat.reshape(*vectors.shape[:-1], -1)


def _lengths(vectors: Floats) -> Floats:
    squares = np.einsum("...d,...d->...", vectors, vectors)
    return np.asarray(np.sqrt(squares)[..., None].clip(SHORTEST))
