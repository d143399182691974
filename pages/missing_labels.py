from spml_core.ui.missing import story
from spml_core.ui.widgets import heading

heading(
    "Missing labels",
    "A positive that nobody labelled is taken for a negative. What does that do to a model?",
)
story.show()
