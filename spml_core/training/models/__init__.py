"""The models. A new one is a file here and an entry in `MODELS`."""

from spml_core.training.models.linear import Linear
from spml_core.training.models.model import Model

PAPER_MODEL = "linear"

MODELS: dict[str, Model] = {
    "linear": Linear(),
}
