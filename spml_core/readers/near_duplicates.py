"""Finding pictures that look nearly the same: bursts, video frames, resized and re-saved copies.

A picture's signature holds the coarse cosine transform of its thumbnail. Two pictures are near
duplicates if their signatures point in nearly the same direction.
"""

import numpy as np

from spml_core.arrays import Array, Ints
from spml_core.datasets.dataset import SIGNATURE

SIDE = 32  # of the thumbnail, in pixels
ALIKE = 0.8  # the cosine of two signatures from which their pictures are near duplicates
COMPARED_IN_FULL = 5000  # up to this many pictures, every pair is compared
ROUNDS, BLOCK = 32, 128  # beyond it, each picture meets BLOCK likely matches in each round


_STEPS = np.arange(11)
_COSINES = np.cos(np.pi / SIDE * np.outer(_STEPS, np.arange(SIDE) + 0.5))
_COSINES[0] /= np.sqrt(2)
_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]])
_FREQUENCY = np.broadcast_to(np.hypot(*np.meshgrid(_STEPS, _STEPS)), (3, 11, 11))
# Brightness is kept in more detail than colour, and the mean of neither is kept.
_KEPT = (_FREQUENCY > 0) & (np.array([10, 3, 3])[:, None, None] >= _FREQUENCY)


def signature(thumbnail: Array) -> Array:
    """Return the signature of a (SIDE, SIDE, 3) thumbnail. That of a blank picture is all zeros."""
    channels = np.moveaxis(thumbnail @ _YCBCR.T, 2, 0)
    amounts = (_COSINES @ channels @ _COSINES.T)[_KEPT] / SIDE**2
    if np.abs(amounts).max() < 0.05:
        return np.zeros(SIGNATURE, np.int8)
    # Without this levelling, any two pictures with a bright sky above dark ground would match.
    levelled = np.sign(amounts) * np.sqrt(np.abs(amounts) * np.sqrt(_FREQUENCY[_KEPT]))
    return np.asarray(np.round(levelled * 127 / np.abs(levelled).max()), np.int8)


def find_lookalikes(signatures: Array, contents: Ints) -> Ints:
    """Number the groups of near duplicates.

    Parameters
    ----------
    signatures : (N, SIGNATURE), with zeros for a missing picture.
    contents : (N,) hashes of the files, or 0. Identical files always share a group.

    Returns
    -------
    (N, 2) each picture's group, whose size is limited, and its chain, whose size is not.
    """
    pairs, count = similar_pairs(signatures), len(contents)
    groups = join(first_of_same(contents), pairs, largest_group(count))
    return np.column_stack([groups, join(groups, pairs, count)])


def first_of_same(values: Array) -> Ints:
    """For each row, the first row with the same value. A zero or a blank is like no other."""
    _, firsts, same = np.unique(values, return_index=True, return_inverse=True)
    return np.where(values == np.zeros((), values.dtype), np.arange(len(values)), firsts[same])


def similar_pairs(signatures: Array) -> Ints:
    """Return the (P, 2) rows of the near duplicates, the most similar pair first.

    The time grows about linearly. In each round the signatures are sorted by the sides of random
    planes on which they lie, which brings similar ones together, and compared within short blocks.
    """
    rows = np.flatnonzero(signatures.any(axis=1))
    vectors = signatures[rows].astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    found: list[tuple[Array, ...]] = [
        (np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))
    ]
    rng = np.random.default_rng(0)
    if len(rows) <= COMPARED_IN_FULL:
        for start in range(0, len(rows), BLOCK):
            with_all = vectors[start : start + BLOCK] @ vectors.T
            first, second, cosines = _matches(with_all, start, 16, rng)
            found.append((first + start, second, cosines))
    else:
        centred = vectors - vectors.mean(axis=0)
        for _ in range(ROUNDS):
            sides = centred @ rng.standard_normal((SIGNATURE, 20), np.float32) > 0
            order = np.argsort(sides @ (1 << np.arange(20)), kind="stable")
            order = np.resize(order, (-(-len(rows) // BLOCK), BLOCK))  # the last block wraps round
            for some in np.array_split(order, len(order) // 16 + 1):
                blocks = vectors[some]
                within = (blocks @ blocks.transpose(0, 2, 1).copy()).reshape(-1, BLOCK)
                first, second, cosines = _matches(within, 0, 2, rng)
                found.append((some.flat[first], some[first // BLOCK, second], cosines))
    first, second, cosines = map(np.concatenate, zip(*found, strict=True))
    keys = np.minimum(first, second) * len(rows) + np.maximum(first, second)
    keys, places = np.unique(keys, return_index=True)
    pairs = np.column_stack(np.divmod(keys, max(len(rows), 1)))
    pairs = pairs[np.argsort(-cosines[places].round(4), kind="stable")]
    return np.asarray(rows[pairs[pairs[:, 0] != pairs[:, 1]]])


def largest_group(count: int) -> int:
    """How far resemblance may make a group grow, so that a dataset can still be split."""
    return max(count // 10, min(count // 5, 50), 2)


def join(groups: Ints, pairs: Ints, most: int) -> Ints:
    """Merge the groups of each pair in turn, unless more than `most` rows would be in one.

    The limit ends chains in which each picture resembles the next, as from a fixed camera.

    >>> join(np.arange(5), np.array([[0, 1], [3, 4], [1, 3], [2, 4]]), 3).tolist()
    [1, 1, 4, 4, 4]
    """
    sizes, parents = np.bincount(groups), np.arange(groups.max(initial=0) + 1)

    def root(group: int) -> int:
        while parents[group] != group:
            group = parents[group]
        return group

    for some in np.array_split(pairs, len(pairs) // 20_000 + 1):
        roots = parents[groups[some]]  # most pairs are settled already, which is quick to see
        are_open = (roots[:, 0] != roots[:, 1]) & (sizes[roots].sum(axis=1) <= most)
        for pair in roots[are_open].tolist():
            smaller, larger = sorted(map(root, pair), key=sizes.__getitem__)
            if smaller != larger and sizes[smaller] + sizes[larger] <= most:
                parents[smaller] = larger
                sizes[larger] += sizes[smaller]
        while (parents != parents[parents]).any():
            parents = parents[parents]
    return parents[groups]


def _matches(
    cosines: Array, start: int, most: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Array]:
    """The rows, columns and values of the matches. The first row's own column is `start`.

    So that a long video cannot fill memory, a row with more than `most` matches keeps its best one
    and `most` random ones. The best ones alone would never lead out of a burst.
    """
    own = np.arange(len(cosines))
    cosines[own, (own + start) % cosines.shape[1]] = 0
    cells = np.flatnonzero(cosines >= ALIKE)
    counts = np.bincount(cells // cosines.shape[1], minlength=len(cosines))
    if len(crowded := np.flatnonzero(counts > most)):
        best = crowded * cosines.shape[1] + cosines[crowded].argmax(axis=1)
        drawn = (
            counts.cumsum()[crowded] - 1 - rng.integers(counts[crowded], size=(most, len(crowded)))
        )
        cells = np.concatenate([cells[(counts <= most).repeat(counts)], best, cells[drawn.ravel()]])
    return *np.divmod(cells, cosines.shape[1]), cosines.flat[cells]
