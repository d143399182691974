"""The models that score the regions of an image, read the names of its classes, or do both.

All of this is NumPy, so that the dashboard can compute scores. `region_training` needs torch.
"""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np
from msgspec.structs import replace

from spml_core.arrays import Array, Floats
from spml_core.metrics import mean_average_precision
from spml_core.training.calibration import fit_on_validation, shares_of
from spml_core.training.features import SHORTEST, Features, FeatureSplits, Standardised, blocks
from spml_core.training.losses import Loss
from spml_core.training.models.model import Model, Shape
from spml_core.training.protocols import (
    FIXED_RATES,
    Candidate,
    SearchProtocol,
    automatic_batch_size,
)
from spml_core.training.state import RunGroup, RunState, Weights


class Regions(Model):
    """z = max over regions k of W x_k + b, with each x_k centred and scaled to length sqrt(D).

    Training takes log mean exp in place of the maximum, as in multiple-instance learning
    (Pinheiro and Collobert, 2015). A second stage ignores the likeliest unknown labels.

    >>> weights = {"centre": np.zeros(1), "weight": np.array([[2.0]]), "bias": np.array([-1.0])}
    >>> Regions().score(weights, Features(np.zeros((1, 1)), np.array([[[-5.0], [3.0]]]))).tolist()
    [[1.0]]
    """

    help = "Scores each region of an image and takes the best, so that small objects count."
    recipe = 2  # recipe 1 started every bias at -4, and could not learn common classes
    reads_regions = True
    protocols = ("fast",)

    def fit(
        self,
        group: RunGroup,
        loss: Loss,
        features: FeatureSplits,
        *,
        seconds: float,
        tick: Callable[[], None],
    ) -> None:
        from spml_core.training.models.region_training import Stages

        deadline = time.monotonic() + seconds
        for run in group.runs:
            stages = Stages(run, group, loss, features, self._names(group, features, tick), tick)
            for candidate in run.candidates:
                if candidate.status == "training":
                    stages.advance(candidate, deadline)
                    if time.monotonic() >= deadline and not run.finished:
                        return
            if winner := run.winner():
                self._finish(run, winner.best, features)

    def score(self, weights: Weights, features: Features) -> Floats:
        return _by_blocks(features, lambda *block: self.region_logits(weights, *block).max(axis=1))

    def region_logits(self, weights: Weights, pooled: Floats, regions: Floats) -> Floats:
        return _layer_scores(regions, weights["centre"], weights["weight"], weights["bias"])

    def candidates(
        self, protocol: SearchProtocol, shape: Shape, search: Mapping[str, Sequence[float]]
    ) -> list[Candidate]:
        """Try one rate unless the user gives some. Adam moves a score in proportion to D."""
        images, dimensions, _ = shape
        if protocol.learning_rates in ((), FIXED_RATES):
            protocol = replace(protocol, learning_rates=(float(f"{0.384 / dimensions:.1g}"),))
        sizes = protocol.batch_sizes or (min(128, automatic_batch_size(images)),)
        return replace(protocol, batch_sizes=sizes).candidates(images, dimensions, search)

    def typical_epochs(self, protocol: SearchProtocol, images: int) -> int:
        return 2 * min(protocol.epochs, int(np.clip(80_000 / images, 8, 25)))

    def seconds(self, candidate: Candidate, epochs: int, shape: Shape) -> float:
        images, dimensions, classes = shape
        # For each of 32 regions: reading it, and two products to train and a quarter to validate.
        image = 32 * dimensions * (4.5 * classes / 120e9 + 1e-9)
        return (epochs + 3) * images * (image + 1e-3 / candidate.batch_size)

    def threshold(self, loss: Loss) -> float:
        return 0.5  # under every loss, since the probabilities are fitted on validation

    def _names(
        self, group: RunGroup, features: FeatureSplits, tick: Callable[[], None]
    ) -> Standardised | None:
        return None

    def _finish(self, run: RunState, weights: Weights, features: FeatureSplits) -> None:
        run.scores["test"] = self.score(weights, features.test)  # so that tables need no regions


class RegionsNames(Regions):
    """z = the score of `regions` + a x the score of `names`, for each class whose name is trusted.

    The blend also finds the missing labels that the second stage learns from.

    >>> weights = {"centre": np.zeros(2), "weight": np.zeros((2, 2)), "bias": np.zeros(2)}
    >>> weights |= {"text": np.eye(2), "name_weight": np.array([1.0, 0.0])}
    >>> image = Features(np.array([[1.0, 0.0]]), np.array([[[1.0, 0.0]]]))
    >>> RegionsNames().score(weights, image).round(2).tolist()
    [[-0.63, 0.0]]
    """

    help = "Also compares each region with the class names, which removes most of a bias."
    reads_names = True
    baseline = "names"

    def score(self, weights: Weights, features: Features) -> Floats:
        def best(pooled: Floats, regions: Floats) -> Floats:
            layer, names = self._parts(weights, pooled, regions)
            return np.asarray(layer.max(axis=1) + names.max(axis=1))

        return _by_blocks(features, best)

    def region_logits(self, weights: Weights, pooled: Floats, regions: Floats) -> Floats:
        return np.asarray(np.add(*self._parts(weights, pooled, regions)))

    def _parts(self, weights: Weights, pooled: Floats, regions: Floats) -> tuple[Floats, Floats]:
        layer = _layer_scores(regions, weights["centre"], weights["weight"], weights["bias"])
        names = name_scores(pooled, regions, weights["text"], float(weights.get("rivalry", 1)))
        return layer, weights["name_weight"] * names

    def _names(
        self, group: RunGroup, features: FeatureSplits, tick: Callable[[], None]
    ) -> Standardised | None:
        train, val = (_best_name_scores(features, split, tick) for split in ("train", "val"))
        return Standardised.of(train[group.rows], val)

    def _finish(self, run: RunState, weights: Weights, features: FeatureSplits) -> None:
        super()._finish(run, weights, features)
        run.findings |= {name: weights[name].tolist() for name in ("evidence", "trusted", "blend")}


class NamesAlone(Model):
    """z = max over regions k of t(x_k), + t(x), with t the log-softmax of SigLIP's logits.

    Zero-shot classification (Zhai et al., 2023): labels only set each class's slope and offset.

    >>> weights = {"text": np.eye(2), "name_weight": np.ones(2), "bias": np.zeros(2)}
    >>> image = Features(np.array([[1.0, 0.0]]), np.array([[[1.0, 0.0]]]))
    >>> NamesAlone().score(weights, image).round(2).tolist()
    [[-0.63, -2.63]]
    """

    help = "Compares the image with the class names, without any training (zero-shot)."
    reads_regions = reads_names = True
    learns = False

    def fit(
        self,
        group: RunGroup,
        loss: Loss,
        features: FeatureSplits,
        *,
        seconds: float,
        tick: Callable[[], None],
    ) -> None:
        val, test = (_best_name_scores(features, split, tick) for split in ("val", "test"))
        names = Standardised.of(val, val)
        for run in group.runs:
            slopes, offsets = fit_on_validation(run, names.val, shares_of(run, group))
            gain = (slopes / names.deviation).astype(np.float32)
            bias = (offsets - gain * names.mean).astype(np.float32)
            (only,) = run.candidates
            only.best = {"text": features.require_names(), "name_weight": gain, "bias": bias}
            only.losses, only.val_maps = [0], [float(mean_average_precision(run.val_labels, val))]
            only.status, only.kept = "done", [0, only.val_maps[0]]
            run.scores["test"] = gain * test + bias

    def score(self, weights: Weights, features: Features) -> Floats:
        return _by_blocks(features, lambda *block: self.region_logits(weights, *block).max(axis=1))

    def region_logits(self, weights: Weights, pooled: Floats, regions: Floats) -> Floats:
        scores = name_scores(pooled, regions, weights["text"])
        return np.asarray(weights["name_weight"] * scores + weights["bias"])

    def candidates(
        self, protocol: SearchProtocol, shape: Shape, search: Mapping[str, Sequence[float]]
    ) -> list[Candidate]:
        return [Candidate(0.0, 0, {})]

    def seconds(self, candidate: Candidate, epochs: int, shape: Shape) -> float:
        return shape[0] * shape[2] * 5e-7

    def threshold(self, loss: Loss) -> float:
        return 0.5


def _by_blocks(features: Features, score: Callable[[Floats, Floats], Floats]) -> Floats:
    """Call `score` on each block's pooled vectors (n, D) and regions (n, K, D), and join them."""
    pooled, regions = features.pooled, features.require_regions()
    return np.concatenate(
        [
            score(pooled[b].astype(np.float32), regions[b].astype(np.float32))
            for b in blocks(regions)
        ]
    )


def _layer_scores(regions: Floats, centre: Floats, weight: Floats, bias: Floats) -> Floats:
    """(n, K, L): a linear layer on each region, centred and scaled to the length sqrt(D)."""
    centred = regions - centre
    stretch = len(centre) ** 0.5 / _lengths(centred)
    return np.asarray(_product(centred, weight) * stretch + bias)


def name_scores(pooled: Floats, regions: Floats, text: Floats, rivalry: float = 1.0) -> Floats:
    """(n, K, L): t(region) + t(whole image), with t the log-softmax over the classes' names.

    With a `rivalry` below 1, only that share of the softmax's normaliser is subtracted, so that a
    good match with one name counts less against the others.
    """

    def t(vectors: Floats) -> Array:
        logits = _product(vectors, text) / _lengths(vectors)
        best = logits.max(axis=-1, keepdims=True)
        normaliser = best + np.log(np.exp(logits - best).sum(axis=-1, keepdims=True))
        return np.asarray(logits - rivalry * normaliser)

    return np.asarray(t(regions) + t(pooled)[:, None])


def _product(vectors: Floats, matrix: Floats) -> Floats:
    """As one matrix product, which is several times faster than one for each image."""
    flat = vectors.reshape(-1, vectors.shape[-1]) @ matrix.T
    return flat.reshape(*vectors.shape[:-1], -1)


def _lengths(vectors: Floats) -> Floats:
    squares = np.einsum("...d,...d->...", vectors, vectors)
    return np.asarray(np.sqrt(squares)[..., None].clip(SHORTEST))


_scored: WeakKeyDictionary[Features, Floats] = WeakKeyDictionary()
_scoring = threading.Lock()


def _best_name_scores(features: FeatureSplits, split: str, tick: Callable[[], None]) -> Floats:
    """(images, L) name scores. They do not depend on labels, so all runs of a job share them."""

    def best(pooled: Floats, regions: Floats) -> Floats:
        tick()
        return np.asarray(name_scores(pooled, regions, features.require_names()).max(axis=1))

    images = features.by_name()[split]
    with _scoring:
        if images not in _scored:
            _scored[images] = _by_blocks(images, best)
        return _scored[images]
