"""`Lab`'s calls on runs."""

import warnings
from collections.abc import Mapping, Sequence

import pandas as pd

from spml_core.studies.base import Calls
from spml_core.studies.runs import planning, results
from spml_core.text import as_list
from spml_core.training.losses import PAPER_LOSSES
from spml_core.workspace.runs import Run


class RunCalls(Calls):
    def train(
        self,
        name: str,
        *,
        losses: Sequence[str] = PAPER_LOSSES,
        biases: Sequence[str] | None = None,
        seeds: Sequence[int] = (0, 1, 2),
        protocol: str = "fast",
        features: str | None = None,
        full_fractions: Sequence[float] = (0.0,),
        parameters: Mapping[str, Sequence[float]] | None = None,
        scheduler: str | None = None,
    ) -> pd.DataFrame:
        """Train every combination that is not stored yet, in this process. A row for each run.

        The defaults give the paper's table. Missing label sets and features are made first.
        """
        request = planning.Request(
            losses=as_list("losses", losses, str),
            biases=None if biases is None else as_list("biases", biases, str),
            seeds=as_list("seeds", seeds, int),
            protocol=protocol,
            features=features,
            full_fractions=as_list("full_fractions", full_fractions, float),
            parameters={
                key: as_list(key, given, float) for key, given in (parameters or {}).items()
            },
            options=self._options(),
            scheduler=scheduler,
        )
        plan = planning.plan_training(self._store(name), request)
        for bias, reason in plan.left_out.items():
            warnings.warn(f"Left out {bias}: {reason}", stacklevel=2)
        self._carry_out(plan)
        return _frame(plan.finished())

    def runs(self, name: str) -> pd.DataFrame:
        """A row for each stored run, of any features and protocol."""
        return _frame(self._store(name).all(Run))

    def table(
        self, name: str, *, study: str | None = None, full_fraction: float = 0.0
    ) -> pd.DataFrame:
        """Mean test mAP, losses down and biases across. By default, of the newest run's study."""
        table = results.find_table(self._store(name), study, full_fraction)
        return results.wide(table.cells, "mean")


def _frame(runs: Sequence[Run]) -> pd.DataFrame:
    return pd.DataFrame([results.describe_run(run) for run in runs])
