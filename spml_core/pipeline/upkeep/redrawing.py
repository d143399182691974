"""Finding the options from which a stored label set was drawn."""

from contextlib import suppress

from spml_core.errors import UserError
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.labels.drawing import planned_set
from spml_core.pipeline.labels.evidence import FREQUENCY_SOURCES
from spml_core.plugins import Plugin
from spml_core.workspace.label_sets import LabelSet
from spml_core.workspace.store import Store


def options_of(store: Store, drawn: LabelSet, plugin: Plugin | None) -> BiasOptions:
    """A key covers all that a label set was drawn from, so only the right options give it."""
    for source in (None, *FREQUENCY_SOURCES):
        options = BiasOptions(frequency_source=source, plugin=plugin)
        with suppress(UserError):
            if planned_set(store, drawn.bias, drawn.seed, options).key == drawn.key:
                return options
    raise UserError(
        f"The label set {drawn.bias!r}, seed {drawn.seed}, was drawn from other settings or files "
        f"than those in use ({drawn.note}). Draw it, or train on it, with those again."
    )
