"""Missing labels: what do missing positives do to a model, and what repairs it?"""

from spml_core.ui import url
from spml_core.ui.missing import (
    advice,
    article,
    calculator,
    dataset,
    evaluation,
    mechanism,
    repair,
    training,
)
from spml_core.ui.widgets import heading

SECTIONS = {
    "Training": training,
    "The article's table": article,
    "Mechanism": mechanism,
    "Repair": repair,
    "Calculator": calculator,
    "Evaluation": evaluation,
    "Your dataset": dataset,
    "Worth the cost?": advice,
}

heading(
    "Missing labels",
    "What do missing positives do to recall, precision, AUROC and calibration? What repairs it?",
)
SECTIONS[url.section("section", list(SECTIONS))].show()
