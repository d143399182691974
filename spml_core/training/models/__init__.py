"""The models. A new one is a file here and an entry in `MODELS`."""

from spml_core.training.models.linear import Linear
from spml_core.training.models.model import Model
from spml_core.training.models.names import NamesAlone, RegionsNames
from spml_core.training.models.regions import Regions

PAPER_MODEL = "linear"

MODELS: dict[str, Model] = {
    "linear": Linear(),
    "regions": Regions(),
    "regions-names": RegionsNames(),
    "names": NamesAlone(),
}
