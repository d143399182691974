"""A simulated annotator, who answers from the dataset's full labels and never errs."""

import numpy as np

from spml_core.arrays import Ints
from spml_core.errors import UserError
from spml_core.studies.answers import recording
from spml_core.studies.answers.pilot import choose_pilot
from spml_core.studies.answers.recording import Receipt
from spml_core.studies.answers.review import Review
from spml_core.workspace.answers import Answer
from spml_core.workspace.store import Store


def can_simulate(store: Store) -> bool:
    return bool(store.dataset.labels.fully_labelled[store.dataset.splits.rows].all())


def label_pilot(store: Store, size: int) -> Receipt:
    rows, classes = choose_pilot(store, size).rows, np.arange(len(store.dataset.classes))
    return _answer(store, np.repeat(rows, len(classes)), np.tile(classes, len(rows)))


def answer_questions(store: Store, questions: Review) -> Receipt:
    labels = [store.dataset.classes.index(name) for name in questions.table["class"]]
    return _answer(store, questions.rows, np.array(labels))


def _answer(store: Store, images: Ints, labels: Ints) -> Receipt:
    if not can_simulate(store):
        raise UserError(
            f"A simulated annotator answers from full labels, and those of {store.name!r} are "
            "unknown. Try it on the demo."
        )
    truth = store.dataset.labels.present[images, labels]
    lines = zip(images.tolist(), labels.tolist(), truth.tolist(), strict=True)
    answers = [Answer(*line, implied=True) for line in lines]  # so as to overrule no person
    return recording.record(store, answers, simulated=True)
