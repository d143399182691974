"""The one door: pages, commands and users' programs all come in here."""

from spml_core.studies.annotators.calls import AnnotatorCalls
from spml_core.studies.answers.calls import AnswerCalls
from spml_core.studies.budget.calls import BudgetCalls
from spml_core.studies.datasets.calls import DatasetCalls
from spml_core.studies.elsewhere.calls import ElsewhereCalls
from spml_core.studies.features.calls import FeatureCalls
from spml_core.studies.images.calls import ImageCalls
from spml_core.studies.labels.calls import LabelCalls
from spml_core.studies.missing.calls import MissingCalls
from spml_core.studies.predict.calls import PredictCalls
from spml_core.studies.results.export_calls import ExportCalls
from spml_core.studies.upkeep.calls import UpkeepCalls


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
        from spml_core.report.html import render

        return render(self._store(name), self.table_commands)
