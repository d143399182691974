"""What a run is made from, and what makes two runs the same."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from spml_core.arrays import digest
from spml_core.training.models import MODELS, PAPER_MODEL
from spml_core.training.models.model import Model
from spml_core.training.models.own import OwnModel
from spml_core.training.protocols import ALGORITHM_VERSION, SearchProtocol
from spml_core.workspace.answers import Answered

# What users write in place of a bias. Code asks a spec whether it is `biased`, and `keeps_all`.
FULL = "full"  # every label
GIVEN = "given"  # every label that a partly labelled dataset has
NONE = "none"  # the fully labelled share alone

ELSEWHERE = "elsewhere"  # in place of a model, for scores that were handed in


class Setup(Struct, frozen=True, kw_only=True):
    """What runs must have in common to stand in one table. Users call it a study."""

    features: str
    protocol: SearchProtocol
    validation: str = "full"  # or "single": one positive for each validation image
    algorithm: int = ALGORITHM_VERSION
    answers: Answered | None = None
    checked: int = 0  # for a budget: each run's own likeliest labels of a class, as if answered


class Method(Struct, frozen=True, kw_only=True):
    """A row of that table: a model and a loss, with all that changes them."""

    loss: str
    search: tuple[tuple[str, tuple[float, ...]], ...] = ()  # each parameter's values
    k: float | None = None
    source: str | None = None  # the plugin that defines it
    model: str = PAPER_MODEL
    descriptions: tuple[tuple[str, str], ...] = ()  # classes, and what is read in their place
    recipe: int = 1  # the version of the model's training; see `Model.recipe`

    @property
    def outdated(self) -> bool:
        """Whether its model is trained differently now, so that its runs cannot be repeated."""
        return self.recipe != self.traits.recipe

    @property
    def name(self) -> str:
        """`an` with the papers' model, and `regions an` with another."""
        if self.model not in MODELS:
            return self.loss  # which holds the name of a user's model or method
        if not MODELS[self.model].learns:
            return f"{self.model} alone"
        return self.loss if self.model == PAPER_MODEL else f"{self.model} {self.loss}"

    @property
    def traits(self) -> Model:
        """Its model; for a user's own, one that tells what they all have in common."""
        return MODELS.get(self.model) or OwnModel()

    def phrases(self, classes: Sequence[str]) -> list[str]:
        """What its model reads for each class; nothing if it reads no names."""
        described = dict(self.descriptions)
        return [described.get(name, name) for name in classes if self.traits.reads_names]


class RunSpec(Struct, frozen=True, kw_only=True):
    """All that is needed to repeat a run."""

    study: Setup
    method: Method
    bias: str  # the name of its column
    seed: int
    full_fraction: float = 0.0
    label_set: str | None = None  # without a bias, it serves single-positive validation alone
    bias_variant: str = ""  # of the label set that it trains on
    bias_note: str = ""  # for display

    @property
    def biased(self) -> bool:
        """Whether it trains on a label set."""
        return bool(self.bias_variant)

    @property
    def keeps_all(self) -> bool:
        """Whether it is its table's ceiling, which belongs to every full fraction."""
        return not self.biased and self.bias != NONE

    @property
    def kept_share(self) -> float:
        """Of the training images, those that keep all the labels that the dataset has."""
        return 1.0 if self.keeps_all else self.full_fraction

    def up_to_date(self) -> "RunSpec":
        """Return the same run under its model's present recipe, which alone can be trained."""
        return replace(self, method=replace(self.method, recipe=self.method.traits.recipe))

    def without_answers(self) -> "RunSpec":
        return replace(self, study=replace(self.study, answers=None, checked=0))

    @property
    def identity(self) -> str:
        """Equal for the same run. Stored runs are found, and counted, by this."""
        return digest(_identifying(self))

    @property
    def key(self) -> str:
        """The name that it is stored under, as the first release made it."""
        return digest(_identifying(self) | {"bias_note": self.bias_note})


def _identifying(spec: RunSpec) -> dict[str, Any]:
    """A new field enters here only where it is not at its default, so that no key changes."""
    method = spec.method
    later = {
        "model": method.model != PAPER_MODEL and method.model,
        "recipe": method.recipe != 1 and method.recipe,
        "descriptions": method.descriptions,
        "answers": spec.study.answers and spec.study.answers.key,
        "checked": spec.study.checked,
    }
    return {name: value for name, value in later.items() if value} | {
        "study": identifying_setup(spec.study),
        "method": _fields(method, "loss search k source"),
        **_fields(spec, "bias seed full_fraction label_set bias_variant"),
    }


def identifying_setup(setup: Setup) -> dict[str, Any]:
    searched = "name learning_rates batch_sizes epochs patience"
    protocol = _fields(setup.protocol, f"{searched} standardise random_start drop_last calibrate")
    return _fields(setup, "features validation algorithm") | {"protocol": protocol}


def _fields(instance: object, names: str) -> dict[str, Any]:
    return {name: getattr(instance, name) for name in names.split()}
