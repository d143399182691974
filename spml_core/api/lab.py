"""`Lab`, the entry point for Python programs. The files beside this one define its calls."""

from spml_core.api.answers import AnswerCalls
from spml_core.api.budget import BudgetCalls
from spml_core.api.datasets import DatasetCalls
from spml_core.api.labels import LabelCalls
from spml_core.api.missing import MissingCalls
from spml_core.api.predict import PredictCalls
from spml_core.api.results import ResultCalls
from spml_core.api.runs import RunCalls
from spml_core.api.upkeep import UpkeepCalls


class Lab(
    AnswerCalls,
    BudgetCalls,
    DatasetCalls,
    LabelCalls,
    MissingCalls,
    ResultCalls,
    RunCalls,
    PredictCalls,
    UpkeepCalls,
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
