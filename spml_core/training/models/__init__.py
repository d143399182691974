"""The models. To add one, write a subclass of `Model` and give it an entry in `MODELS`."""

from spml_core.training.models.linear import Linear
from spml_core.training.models.model import Model
from spml_core.training.models.regions import NamesAlone, Regions, RegionsNames

PAPER_MODEL = "linear"

MODELS: dict[str, Model] = {
    "linear": Linear(),
    "regions": Regions(),
    "regions-names": RegionsNames(),
    "names": NamesAlone(),
}
