"""`Lab`'s calls on the trash, damaged files and jobs."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from spml_core.api.base import Calls
from spml_core.errors import UserError
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.feature_sets import outdated_features
from spml_core.pipeline.labels.evidence import IN_USE, Fit
from spml_core.pipeline.upkeep import removing
from spml_core.pipeline.upkeep.repairing import Repair, plan_repair
from spml_core.pipeline.upkeep.retrying import mended
from spml_core.text import as_list
from spml_core.workspace import trash
from spml_core.workspace.features import FeatureSet
from spml_core.workspace.label_sets import LabelSet
from spml_core.workspace.runs import Run
from spml_core.workspace.trash import Removal


class UpkeepCalls(Calls):
    def stored(self, name: str) -> pd.DataFrame:
        """All that can be removed of a dataset: a row each, with its kind, key and name."""
        return removing.stored(self._store(name))

    def remove(
        self,
        name: str,
        *,
        runs: Sequence[str] | None = None,
        features: Sequence[str] | None = None,
        label_sets: Sequence[str] | None = None,
        fit: bool = False,
        others: Sequence[str] | None = None,
        dry_run: bool = False,
    ) -> Removal:
        """Move a dataset to the trash; or only some of what `stored` lists, by key or name.

        `others` takes any kind, as KIND:KEY. What depends on those goes with them.
        With `dry_run`, it only says what would go.
        """
        store = self._store(name)
        wanted = {Run.noun: runs, FeatureSet.noun: features, LabelSet.noun: label_sets}
        wanted |= {Fit.noun: [IN_USE] if fit else None, "": others}
        chosen = [
            record
            for noun, names in wanted.items()
            if names is not None
            for record in removing.find(store, noun, as_list(f"{noun}s", names, str))
        ]
        if dry_run:
            return Removal(
                0, name, store.id, not chosen, 0, removing.would_go(store, chosen or None)
            )
        return removing.remove(self._workspace, store, chosen or None)

    def restore(
        self, name: str, id: int | None = None, *, new_name: str | None = None, rename: bool = False
    ) -> Removal:
        """Undo a dataset's latest removal, or the one with this id.

        Where its name is taken it needs a `new_name`, or with `rename` is given a free one.
        """
        return removing.restore(self._workspace, name, id, new_name, rename)

    def trash(self) -> list[Removal]:
        """What has been removed, newest first."""
        return trash.removals(self._workspace)

    def empty_trash(self) -> list[Removal]:
        """Delete for good all that has been removed, and say what that was."""
        removals = self.trash()
        trash.empty(self._workspace)
        return removals

    def plan_repair(self, name: str, *, scheduler: str | None = None) -> Repair:
        """Check every file of a dataset. What is damaged is either to be `remade`, or `lost`."""
        return plan_repair(self._store(name), self._options().plugin, scheduler)

    def repair(self, name: str, *, scheduler: str | None = None) -> Repair:
        """Make again whatever is damaged and can be, under the keys that it had."""
        self._carry_out(plan := self.plan_repair(name, scheduler=scheduler))
        return plan

    def outdated_features(self, name: str) -> list[UserError]:
        """A notice for each set of features whose photographs have been edited since."""
        return outdated_features(self._store(name))

    def jobs(self) -> list[Job]:
        """Newest first."""
        return Queue(self._workspace).jobs()

    def cancel(self, job: int) -> Job:
        return Queue(self._workspace).cancel(job)

    def retry(
        self, job: int, *, plugin: str | Path | None = None, scheduler: str | None = None
    ) -> Job:
        """Queue a stopped job again, to run here or on `scheduler`. Finished work is kept.

        Its plugin is read anew: from `plugin`, or else from where the job had it.
        """
        mend = partial(mended, self._workspace, plugin, self._plugin, scheduler)
        return Queue(self._workspace).retry(job, mend)
