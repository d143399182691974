"""What the calls of all studies share. `Lab` joins them."""

from pathlib import Path
from typing import Any

from spml_core.jobs.queue import Job, Queue
from spml_core.jobs.waiting import Plan, wait
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.stores import open_store
from spml_core.plugins import read_plugin
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


class Calls:
    def __init__(self, home: str | Path | None = None, *, plugin: str | Path | None = None) -> None:
        self._workspace, self._plugin = Workspace(home), plugin

    def start(self, plan: Plan) -> Job | None:
        """Hand a plan to a background worker, and return at once. None if nothing is left to do."""
        return plan.queue(Queue(self._workspace))

    def _carry_out(self, plan: Plan) -> None:
        """In this process. The command line has its own way."""
        queue = Queue(self._workspace, start_workers=False)
        if job := plan.queue(queue):
            wait(queue, job)

    def _store(self, name: str) -> Store:
        return open_store(self._workspace, name)

    def _options(self, **settings: Any) -> BiasOptions:
        """The plugin is read afresh each time, so that an edit takes effect at once."""
        return BiasOptions(**settings, plugin=read_plugin(self._plugin))
