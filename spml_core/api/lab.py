"""The one door: pages, commands and users' programs all come in here."""

from spml_core.api.answers import AnswerCalls
from spml_core.api.budget import BudgetCalls
from spml_core.api.datasets import DatasetCalls
from spml_core.api.features import FeatureCalls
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
    FeatureCalls,
    LabelCalls,
    MissingCalls,
    ResultCalls,
    RunCalls,
    PredictCalls,
    UpkeepCalls,
):
    """A workspace, shared with the dashboard and the command line.

    `home` defaults to SPML_HOME, or else the user's data folder. `plugin` is a Python file with
    further losses or biases. A mistake in any call raises `UserError`.
    """
