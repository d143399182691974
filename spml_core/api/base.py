"""The state and the helpers that all of `Lab`'s calls share."""

from pathlib import Path
from typing import Any

from spml_core.jobs.queue import Job, Queue
from spml_core.jobs.running import Plan, wait
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.stores import open_store
from spml_core.plugins import read_plugin
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


class Calls:
    def __init__(self, home: str | Path | None = None, *, plugin: str | Path | None = None) -> None:
        self._workspace, self._plugin = Workspace(home), plugin

    def start(self, plan: Plan) -> Job | None:
        """Hand a plan to a background worker, and return at once.

        Parameters
        ----------
        plan
            A plan from another call, such as `plan_undoing`. Its `describe()` gives an estimate of
            the time.

        Returns
        -------
        The queued job, or None if everything in the plan is stored already.

        Examples
        --------
        >>> job = lab.start(lab.plan_undoing("demo"))
        """
        return plan.queue(Queue(self._workspace))

    def _carry_out(self, plan: Plan) -> None:
        """Do a plan's work in this process, and return when it is done."""
        queue = Queue(self._workspace, start_workers=False)
        if job := plan.queue(queue):
            wait(queue, job)

    def _store(self, name: str) -> Store:
        return open_store(self._workspace, name)

    def _options(self, **settings: Any) -> BiasOptions:
        return BiasOptions(**settings, plugin=read_plugin(self._plugin))
