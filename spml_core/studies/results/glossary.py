"""Short explanations of the built-in biases, losses and models."""

from collections.abc import Iterable, Mapping

from spml_core.bias.rules import BIASES
from spml_core.training.losses import LOSSES, Loss
from spml_core.training.models import MODELS, PAPER_MODEL
from spml_core.workspace.runs import Run
from spml_core.workspace.specs import ELSEWHERE, FULL, GIVEN, NONE, Method

BIASES_IN_BRIEF = {
    "uniform": "one at random",
    "size": "the big",
    "location": "the central",
    "semantic": "the noticed",
    "fitted": "as people name",
    FULL: "every label",
}


def method_in_brief(method: Method) -> str:
    """Return a few words to show under a row's name."""
    if method.source or method.loss not in LOSSES:
        return "made elsewhere" if method.model == ELSEWHERE else "your own"
    spelled = LOSSES[method.loss].function.__name__.replace("_", " ")
    return spelled if method.traits.learns and spelled != method.loss else ""


def bias_meanings() -> dict[str, str]:
    return {name: rule.help for name, rule in BIASES.items()} | {
        FULL: "Every label is kept: the ceiling.",
        GIVEN: "The labels that the dataset came with; the others are unknown.",
        NONE: "Only the fully labelled images are trained on.",
    }


def method_meaning(method: Method, losses: Mapping[str, Loss] = LOSSES) -> str:
    """Describe a method's model, unless it is the paper's, and its loss, if it is trained."""
    model, loss = MODELS.get(method.model), losses.get(method.loss)
    parts = [model.help] if model and method.model != PAPER_MODEL else []
    return " ".join(parts + ([loss.help] if loss and (model is None or model.learns) else []))


def glossary(runs: Iterable[Run]) -> dict[str, dict[str, str]]:
    """Explain each bias, loss and model that these runs use."""
    specs = [run.spec for run in runs]
    losses, models = {spec.method.loss for spec in specs}, {spec.method.model for spec in specs}
    biases = {spec.bias for spec in specs}
    return {
        "Biases": {name: meaning for name, meaning in bias_meanings().items() if name in biases},
        "Losses": {name: loss.help for name, loss in LOSSES.items() if name in losses},
        "Models": {name: model.help for name, model in MODELS.items() if name in models},
    }
