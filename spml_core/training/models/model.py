"""The interface of a model, which is all that runs, jobs, tables and exports rely on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence

from spml_core.arrays import Floats
from spml_core.training.features import Features, FeatureSplits
from spml_core.training.losses import Loss
from spml_core.training.protocols import PROTOCOLS, Candidate, SearchProtocol
from spml_core.training.state import RunGroup, Weights

Shape = tuple[int, int, int]  # training images, dimensions, classes


class Model(ABC):
    """A way to turn stored features into a score for each image and class.

    A subclass defines `fit` and `score`, and docs/architecture.md has an example. Only `fit` may
    import torch, because the dashboard lists the models and scores with them.
    """

    help = ""
    # Raise this when a change to `fit` moves results. Stored runs of an earlier recipe then keep
    # rows of their own, and no longer count as the runs that a user asks for.
    recipe = 1
    reads_regions = False
    reads_names = False
    learns = True  # False if the loss, labels and protocol do not affect its ranking
    takes_loss = True  # False if it gets one row in a table, whatever the losses
    baseline: str | None = None  # another model that is run with it, for comparison
    protocols: Collection[str] = PROTOCOLS.keys()

    @abstractmethod
    def fit(
        self,
        group: RunGroup,
        loss: Loss,
        features: FeatureSplits,
        *,
        seconds: float,
        tick: Callable[[], None],
    ) -> None:
        """Train each candidate of each run until it is done, and leave its weights in `best`.

        Call `tick` often: it reports progress, and raises to cancel. After `seconds` a model may
        return early, with its state in `paused`. It is then checkpointed, and called again.
        """

    @abstractmethod
    def score(self, weights: Weights, features: Features) -> Floats:
        """Return (images, L) logits, from the weights that `fit` left in `best`."""

    def region_logits(self, weights: Weights, pooled: Floats, regions: Floats) -> Floats:
        """Return (images, K, L) logits for heat maps. Only models that read regions have them."""
        raise NotImplementedError

    def threshold(self, loss: Loss) -> float:
        """Return the probability at or above which a class counts as predicted."""
        return loss.threshold

    def candidates(
        self, protocol: SearchProtocol, shape: Shape, search: Mapping[str, Sequence[float]]
    ) -> list[Candidate]:
        """Return the settings to try. `search` has the values for each of the loss's parameters."""
        return protocol.candidates(*shape[:2], search)

    def runs_together(self, candidates: Sequence[Candidate]) -> int:
        """Return the largest number of runs that `fit` can train in one group."""
        return 1

    def typical_epochs(self, protocol: SearchProtocol, images: int) -> int:
        """Return the number of epochs to assume in estimates of time and progress."""
        return protocol.typical_epochs

    def seconds(self, candidate: Candidate, epochs: int, shape: Shape) -> float:
        """Estimate how many seconds a candidate takes on two cores."""
        images, dimensions, classes = shape
        # A step costs two matrix products, Adam's pass over the weights, and some Python.
        products = 4 * candidate.batch_size * dimensions * classes / 120e9
        step = products + dimensions * classes * 5e-10 + 1e-4
        return step * epochs * images / candidate.batch_size

    def export(self, weights: Weights) -> Weights:
        """Return the weights as they are named in an exported file."""
        return weights
