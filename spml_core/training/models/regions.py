"""The model that lets a small object speak for itself."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from spml_core.arrays import Floats
from spml_core.training.features import Features, FeatureSplits
from spml_core.training.losses import Loss
from spml_core.training.models.model import Model, Shape
from spml_core.training.protocols import PROTOCOLS, Candidate, SearchProtocol, automatic_batch_size
from spml_core.training.state import RunGroup, RunState, Weights
from spml_core.training.two_stage.blending import Standard
from spml_core.training.two_stage.region_scores import by_blocks, layer_scores


class Regions(Model):
    """z = max over regions k of W x_k + b, with each x_k centred and scaled to length sqrt(D).

    Training takes log mean exp in place of the maximum, as in multiple-instance learning
    (Pinheiro and Collobert, 2015). It then starts again, and ignores the likeliest unknown labels.

    >>> weights = {"centre": np.zeros(1), "weight": np.array([[2.0]]), "bias": np.array([-1.0])}
    >>> Regions().score(weights, Features(np.zeros((1, 1)), np.array([[[-5.0], [3.0]]]))).tolist()
    [[1.0]]
    """

    help = "Scores each region of an image and takes the best, so that small objects count."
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
        from spml_core.training.two_stage.stages import Stages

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
        return by_blocks(features, lambda *block: self.region_logits(weights, *block).max(axis=1))

    def region_logits(self, weights: Weights, pooled: Floats, regions: Floats) -> Floats:
        return layer_scores(regions, weights["centre"], weights["weight"], weights["bias"])

    def candidates(
        self, protocol: SearchProtocol, shape: Shape, search: Mapping[str, Sequence[float]]
    ) -> list[Candidate]:
        """One rate, unless the user gives some. Adam moves a score in proportion to D."""
        images, dimensions, _ = shape
        if protocol.learning_rates == PROTOCOLS[protocol.name].learning_rates:
            protocol = replace(protocol, learning_rates=(float(f"{0.384 / dimensions:.1g}"),))
        sizes = protocol.batch_sizes or (min(128, automatic_batch_size(images)),)
        return replace(protocol, batch_sizes=sizes).candidates(images, search)

    def typical_epochs(self, protocol: SearchProtocol, images: int) -> int:
        return 2 * min(protocol.epochs, int(np.clip(80_000 / images, 8, 25)))

    def seconds(self, candidate: Candidate, epochs: int, shape: Shape) -> float:
        images, dimensions, classes = shape
        # For each of 32 regions: reading it, and two products to train and a quarter to validate.
        image = 32 * dimensions * (4.5 * classes / 120e9 + 1e-9)
        return (epochs + 3) * images * (image + 1e-3 / candidate.batch_size)

    def threshold(self, loss: Loss) -> float:
        return 0.5  # of probabilities that were fitted on validation, whatever the loss

    def _names(
        self, group: RunGroup, features: FeatureSplits, tick: Callable[[], None]
    ) -> Standard | None:
        return None

    def _finish(self, run: RunState, weights: Weights, features: FeatureSplits) -> None:
        run.scores["test"] = self.score(weights, features.test)  # spares tables the regions
