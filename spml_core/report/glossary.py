"""What the built-in names in a table mean, for a reader who has not met them."""

from collections.abc import Iterable

from spml_core.bias.rules import BIASES, PAPER_BIASES
from spml_core.training.losses import LOSSES, PAPER_LOSSES
from spml_core.workspace.runs import Run
from spml_core.workspace.specs import FULL, GIVEN, NONE

_BIASES = {name: model.help for name, model in BIASES.items()} | {
    FULL: "Every label is kept: the ceiling.",
    GIVEN: "The labels that the dataset came with; the others are unknown.",
    NONE: "Only the fully labelled images are trained on.",
}


def glossary(runs: Iterable[Run]) -> dict[str, dict[str, str]]:
    """The paper's losses and biases, and those of these runs."""
    specs = [run.spec for run in runs]
    losses = {*PAPER_LOSSES, *(spec.method.loss for spec in specs)}
    biases = {*PAPER_BIASES, *(spec.bias for spec in specs)}
    return {
        "Losses": {name: loss.help for name, loss in LOSSES.items() if name in losses},
        "Biases": {name: meaning for name, meaning in _BIASES.items() if name in biases},
    }
