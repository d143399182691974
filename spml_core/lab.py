"""The public Python API. Everything else in the package may change between releases."""

import operator
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from spml_core.errors import UserError
from spml_core.features.imported import RowOrder
from spml_core.jobs.queue import Queue
from spml_core.jobs.waiting import wait
from spml_core.plugins import Plugin
from spml_core.studies.datasets import catalogue
from spml_core.studies.features import feature_sets
from spml_core.studies.labels import labels
from spml_core.studies.labels.biases import BiasOptions
from spml_core.studies.runs import planning, results
from spml_core.studies.stores import dataset_names, open_store
from spml_core.training.losses import PAPER_LOSSES
from spml_core.workspace.runs import Run
from spml_core.workspace.workspace import Workspace

T = TypeVar("T")


class Lab:
    """A workspace, shared with the dashboard and the command line.

    `home` defaults to SPML_HOME, or else the user's data folder. `plugin` is a Python file with
    further losses or biases. A mistake in any call raises `UserError`.
    """

    def __init__(self, home: str | Path | None = None, *, plugin: str | Path | None = None) -> None:
        self._workspace, self._plugin = Workspace(home), plugin

    def datasets(self) -> list[str]:
        """The datasets' names. `demo` is always among them."""
        return dataset_names(self._workspace)

    def add(
        self,
        name: str,
        path: str | Path,
        *,
        test: str | Path | None = None,
        images: str | Path | None = None,
        captions: str | Path | None = None,
        spotting: str | Path | None = None,
        frequencies: str | Path | None = None,
    ) -> list[str]:
        """Add a dataset in any known format, as `spml add` does, and return its import report."""
        store = catalogue.add_dataset(
            self._workspace,
            name,
            Path(path),
            test=_path(test),
            images=_path(images),
            captions=_path(captions),
            spotting=_path(spotting),
            frequencies=_path(frequencies),
        )
        return list(store.dataset.warnings)

    def import_features(self, name: str, *paths: str | Path, row_order: RowOrder) -> str:
        """Import an .npy file for each annotation file, and return the features' name."""
        store = open_store(self._workspace, name)
        return feature_sets.import_features(store, [Path(path) for path in paths], row_order).name

    def survival(self, name: str, bias: str) -> pd.DataFrame:
        """For each class, the labels that a bias is expected to leave of its training positives."""
        return labels.survival(open_store(self._workspace, name), bias, self._options())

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
            losses=_list("losses", losses, str),
            biases=None if biases is None else _list("biases", biases, str),
            seeds=_list("seeds", seeds, operator.index),
            protocol=protocol,
            features=features,
            full_fractions=_list("full_fractions", full_fractions, float),
            parameters={key: _list(key, given, float) for key, given in (parameters or {}).items()},
            options=self._options(),
            scheduler=scheduler,
        )
        plan = planning.plan_training(open_store(self._workspace, name), request)
        for bias, reason in plan.left_out.items():
            warnings.warn(f"Left out {bias}: {reason}", stacklevel=2)
        queue = Queue(self._workspace, start_workers=False)
        if job := plan.queue(queue):
            wait(queue, job)
        return _frame(plan.finished())

    def runs(self, name: str) -> pd.DataFrame:
        """A row for each stored run, of any features and protocol."""
        return _frame(open_store(self._workspace, name).all(Run))

    def table(
        self, name: str, *, study: str | None = None, full_fraction: float = 0.0
    ) -> pd.DataFrame:
        """Mean test mAP, losses down and biases across. By default, of the newest run's study."""
        table = results.find_table(open_store(self._workspace, name), study, full_fraction)
        return results.wide(table.cells, "mean")

    def _options(self) -> BiasOptions:
        return BiasOptions(plugin=Plugin.read(self._plugin) if self._plugin else None)


def _path(path: str | Path | None) -> Path | None:
    return None if path is None else Path(path)


def _list(name: str, given: object, convert: Callable[[Any], T]) -> list[T]:
    """From any iterable, a NumPy array included, or from one value."""
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    try:
        return [convert(value) for value in several]
    except (TypeError, ValueError):
        kind = "numbers" if convert is float else "whole numbers"
        raise UserError(f"{name} takes a list of {kind}, not {given!r}.") from None


def _frame(runs: Sequence[Run]) -> pd.DataFrame:
    return pd.DataFrame([results.describe_run(run) for run in runs])
