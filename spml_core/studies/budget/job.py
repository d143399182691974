"""The job that prices checked answers: a run asks its questions, and learns the true answers."""

from functools import partial

import numpy as np

from spml_core.jobs.context import Context
from spml_core.jobs.tasks import Task
from spml_core.pipeline.runs.job import Train
from spml_core.plugins import Plugin
from spml_core.tagging.ranking import likeliest_of_each_class
from spml_core.workspace.answers import Checks
from spml_core.workspace.runs import Run, by_identity, run_scores, training_labels
from spml_core.workspace.specs import RunSpec


class Check(Task, frozen=True, kw_only=True):
    """It comes after the job that trains the runs that ask."""

    runs: tuple[RunSpec, ...]
    plugin: Plugin | None = None
    scheduler: str | None = None

    def run(self, context: Context) -> None:
        store = context.store
        stored = by_identity(store.all(Run))
        for spec in self.runs:
            context.check()
            if spec.identity in stored and store.usable(Checks, spec.identity):
                continue
            first = spec.without_answers()
            asking = stored.get(first.identity) or store.require(Run, first.key)
            labels, scores = (
                training_labels(store, first),
                partial(run_scores, store, asking, "train"),
            )
            asked = np.zeros_like(labels.present)
            asked[likeliest_of_each_class(scores, labels, spec.study.checked)[:2]] = True
            store.put(Checks(key=spec.identity), {"asked": asked})
        Train(**{name: getattr(self, name) for name in self.__struct_fields__}).run(context)
