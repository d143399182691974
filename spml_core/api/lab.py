"""`Lab`, the entry point for Python programs. The files beside this one define its calls."""

from spml_core.api.datasets import DatasetCalls
from spml_core.api.experiments import ExperimentCalls
from spml_core.api.labels import LabelCalls
from spml_core.api.results import ResultCalls
from spml_core.api.tagging import TaggingCalls
from spml_core.api.training import TrainingCalls
from spml_core.api.upkeep import UpkeepCalls


class Lab(
    DatasetCalls, LabelCalls, TrainingCalls, ResultCalls, ExperimentCalls, TaggingCalls, UpkeepCalls
):
    """A workspace of datasets and results, shared with the dashboard and the command line.

    Calls that train or extract do so in this process, and skip whatever is stored already. Bad
    input raises `UserError`, whose message names the cause.

    Parameters
    ----------
    home
        The workspace's folder. The default is SPML_HOME, or else `spml-bias-lab` in your user data
        folder.
    plugin
        A Python file that defines further `LOSSES`, `MODELS` or `BIASES`.

    Examples
    --------
    >>> lab = Lab()
    >>> runs = lab.train("demo", losses="an", biases="uniform,size")
    >>> lab.table("demo").round(1)
    """
