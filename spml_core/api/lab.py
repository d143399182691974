"""The one door: pages, commands and users' programs all come in here."""

from spml_core.api.annotators import AnnotatorCalls
from spml_core.api.answers import AnswerCalls
from spml_core.api.budget import BudgetCalls
from spml_core.api.datasets import DatasetCalls
from spml_core.api.elsewhere import ElsewhereCalls
from spml_core.api.exports import ExportCalls
from spml_core.api.features import FeatureCalls
from spml_core.api.images import ImageCalls
from spml_core.api.labels import LabelCalls
from spml_core.api.missing import MissingCalls
from spml_core.api.predict import PredictCalls
from spml_core.api.upkeep import UpkeepCalls


class Lab(
    ElsewhereCalls,
    AnswerCalls,
    BudgetCalls,
    AnnotatorCalls,
    DatasetCalls,
    FeatureCalls,
    ImageCalls,
    LabelCalls,
    MissingCalls,
    ExportCalls,
    PredictCalls,
    UpkeepCalls,
):
    """A workspace, shared with the dashboard and the command line.

    `home` defaults to SPML_HOME, or else the user's data folder. `plugin` is a Python file with
    further losses or biases. A mistake in any call raises `UserError`.
    """

    def report(self, name: str) -> str:
        """Every table of a dataset with its charts, settings and versions, as one HTML page."""
        from spml_core.studies.results.report import render

        return render(self._store(name), self.table_commands)
