"""The models that read what the classes are called, which no annotator's bias touches."""

import threading
from collections.abc import Callable, Mapping, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from spml_core.arrays import Floats
from spml_core.metrics import mean_average_precision
from spml_core.training.features import Features, FeatureSplits
from spml_core.training.losses import Loss
from spml_core.training.models.model import Model, Shape
from spml_core.training.models.regions import Regions
from spml_core.training.protocols import Candidate, SearchProtocol
from spml_core.training.state import RunGroup, RunState, Weights
from spml_core.training.two_stage.blending import Standard, to_logits
from spml_core.training.two_stage.guesses import class_shares
from spml_core.training.two_stage.region_scores import by_blocks, layer_scores, name_scores


class RegionsNames(Regions):
    """z = the score of `regions` + a x the score of `names`, for each class whose name is trusted.

    The blend also finds the missing labels that the second stage learns from.

    >>> weights = {"centre": np.zeros(2), "weight": np.zeros((2, 2)), "bias": np.zeros(2)}
    >>> weights |= {"text": np.eye(2), "name_weight": np.array([1.0, 0.0])}
    >>> image = Features(np.array([[1.0, 0.0]]), np.array([[[1.0, 0.0]]]))
    >>> RegionsNames().score(weights, image).round(2).tolist()
    [[-0.63, 0.0]]
    """

    help = "Regions, and what the backbone knows of each class's name. It undoes most of a bias."
    reads_names = True
    baseline = "names"

    def score(self, weights: Weights, features: Features) -> Floats:
        def best(pooled: Floats, regions: Floats) -> Floats:
            layer, names = self._parts(weights, pooled, regions)
            return np.asarray(layer.max(axis=1) + names.max(axis=1))

        return by_blocks(features, best)

    def region_logits(self, weights: Weights, pooled: Floats, regions: Floats) -> Floats:
        return np.asarray(np.add(*self._parts(weights, pooled, regions)))

    def _parts(self, weights: Weights, pooled: Floats, regions: Floats) -> tuple[Floats, Floats]:
        layer = layer_scores(regions, weights["centre"], weights["weight"], weights["bias"])
        return layer, weights["name_weight"] * name_scores(pooled, regions, weights["text"])

    def _names(
        self, group: RunGroup, features: FeatureSplits, tick: Callable[[], None]
    ) -> Standard | None:
        train, val = (_name_score(features, split, tick) for split in ("train", "val"))
        return Standard.of(train[group.rows], val)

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

    help = "No training: what the backbone knows from the classes' names alone."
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
        val, test = (_name_score(features, split, tick) for split in ("val", "test"))
        names = Standard.of(val, val)
        for run in group.runs:
            shares = class_shares(run.labels[group.rows], run.val_known, group.k)
            slopes, offsets = to_logits(run, names.val, shares)
            gain = (slopes / names.deviation).astype(np.float32)
            bias = (offsets - gain * names.mean).astype(np.float32)
            (only,) = run.candidates
            only.best = {"text": features.require_names(), "name_weight": gain, "bias": bias}
            only.losses, only.val_maps = [0], [float(mean_average_precision(run.val_labels, val))]
            only.status, only.kept = "done", [0, only.val_maps[0]]
            run.scores["test"] = gain * test + bias

    def score(self, weights: Weights, features: Features) -> Floats:
        return by_blocks(features, lambda *block: self.region_logits(weights, *block).max(axis=1))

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


_scored: WeakKeyDictionary[Features, Floats] = WeakKeyDictionary()
_scoring = threading.Lock()


def _name_score(features: FeatureSplits, split: str, tick: Callable[[], None]) -> Floats:
    """(images, L). It depends on no label, so all of a job's runs share it."""

    def best(pooled: Floats, regions: Floats) -> Floats:
        tick()
        return np.asarray(name_scores(pooled, regions, features.require_names()).max(axis=1))

    images = features.by_name()[split]
    with _scoring:
        if images not in _scored:
            _scored[images] = by_blocks(images, best)
        return _scored[images]
