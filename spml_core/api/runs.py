"""`Lab`'s calls that train runs, and read one of them."""

import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from spml_core.api.base import BiasSettings, Calls
from spml_core.arrays import Floats
from spml_core.errors import UserError, look_up
from spml_core.jobs.queue import Job, Queue
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.runs import explanations, grid, planning, records
from spml_core.pipeline.runs.grid import Cell, TrainingGrid
from spml_core.pipeline.runs.planning import Request, TrainingPlan
from spml_core.pipeline.runs.records import Place
from spml_core.plugins import Plugin
from spml_core.readers.side_files.class_tables import read_descriptions
from spml_core.text import as_list
from spml_core.training.losses import PAPER_LOSSES
from spml_core.workspace.outputs import note_inputs
from spml_core.workspace.runs import Run
from spml_core.writing import full_path

# Names, or the objects themselves: in a list, or in a dict that names them.
Definitions = Sequence[object] | Mapping[str, object]


class FurtherSettings(BiasSettings, total=False):
    models: Definitions | None
    learning_rates: Sequence[float] | None
    batch_sizes: Sequence[int] | None
    epochs: int | None
    validation: str  # full or single
    k: float | None  # classes per image
    answers: bool | None  # train on the newest; by default, unless they are simulated
    names: str | Path | Mapping[str, str] | None  # classes in other words, or a CSV of them


class TrainingSettings(FurtherSettings, total=False):
    """A list may be text with commas, or one value. None is the default."""

    losses: Definitions | None
    biases: Sequence[str] | None
    seeds: Sequence[int] | None
    protocol: str | None
    features: str | None
    full_fractions: Sequence[float] | None
    parameters: Mapping[str, Sequence[float]] | None
    scheduler: str | None


_LISTS: dict[str, Any] = {"seeds": int, "batch_sizes": int, "learning_rates": float}
_LISTS |= {"full_fractions": float, "models": str, "losses": str, "biases": str}


class RunCalls(Calls):
    def train(
        self,
        name: str,
        *,
        losses: Definitions = PAPER_LOSSES,
        biases: Sequence[str] | None = None,
        seeds: Sequence[int] = (0, 1, 2),
        protocol: str = "fast",
        features: str | None = None,
        full_fractions: Sequence[float] = (0.0,),
        parameters: Mapping[str, Sequence[float]] | None = None,
        scheduler: str | None = None,
        **settings: Unpack[FurtherSettings],
    ) -> pd.DataFrame:
        """Train every combination that is not stored yet, in this process. A row for each run.

        The defaults give the paper's table. Missing label sets and features are made first.
        """
        plan = self.plan_training(
            name,
            losses=losses,
            biases=biases,
            seeds=seeds,
            protocol=protocol,
            features=features,
            full_fractions=full_fractions,
            parameters=parameters,
            scheduler=scheduler,
            **settings,
        )
        for bias, reason in plan.left_out.items():
            warnings.warn(f"Left out {bias}: {reason}", stacklevel=2)
        self._carry_out(plan)
        return records.describe_runs(plan.finished())

    def plan_training(self, name: str, **settings: Unpack[TrainingSettings]) -> TrainingPlan:
        """What `train` would do and how long it should take, to hand to `start`."""
        store, request = self._store(name), self._request(Request(), settings)
        if isinstance(file := settings.get("names"), str | Path):
            note_inputs(store, file)
        return planning.plan_training(store, request)

    def plan_grid(self, name: str, **settings: Unpack[TrainingSettings]) -> TrainingGrid:
        """What `plan_training` plans, as cells that can be trained and cancelled one by one."""
        return grid.plan_grid(self._store(name), self._request(Request(), settings))

    def cells(self, planned: TrainingGrid) -> dict[Place, Cell]:
        """Each cell's finished runs and progress, by row and column, such as ("an", "size")."""
        return planned.cells(Queue(self._workspace))

    def start_cells(
        self, planned: TrainingGrid, cells: Collection[Place] | None = None
    ) -> list[Job]:
        """Hand these cells, or all, to a background worker."""
        return planned.train(Queue(self._workspace), cells)

    def cancel_cells(self, planned: TrainingGrid, cells: Collection[Place]) -> None:
        """Stop these cells. The others of their jobs go on."""
        planned.cancel(Queue(self._workspace), cells)

    def runs(self, name: str, *, study: str | None = None) -> pd.DataFrame:
        """A row for each stored run; by default, of any features and protocol."""
        return records.describe_runs(records.of_study(self._store(name), study))

    def scores(self, name: str, run: str) -> pd.DataFrame:
        """A run's logits: a row for each test image, and a column for each class."""
        store = self._store(name)
        return records.score_table(store, store.require(Run, run))

    def test_labels(self, name: str) -> pd.DataFrame:
        """The truth for `scores`, row for row: 1 is present, 0 absent, and empty unknown."""
        return records.truth_table(self._store(name))

    def weights(self, name: str, run: str) -> bytes:
        """An .npz file of a run's weights, its classes and its record."""
        store = self._store(name)
        return records.weights_npz(store, store.require(Run, run))

    def name_trust(self, name: str, run: str | None = None) -> pd.DataFrame:
        """For each class: what a `regions-names` run read, and whether it trusted that."""
        store = self._store(name)
        return explanations.name_trust(
            store, explanations.named_or_newest(store, run, explanations.judged_names)
        )

    def heat_map(self, name: str, run: str | None, image: str | int, class_name: str) -> Floats:
        """Where a run sees a class: probabilities on a grid that covers the whole photograph."""
        store = self._store(name)
        found = explanations.named_or_newest(store, run, explanations.has_heat_maps)
        return explanations.heat_map(store, found, store.dataset.find(str(image)), class_name)

    def _request(self, defaults: Request, settings: Mapping[str, Any]) -> Request:
        for key in settings:
            look_up("setting", key, TrainingSettings.__annotations__)
        given = {key: value for key, value in settings.items() if value is not None}
        options = self._options(
            **{k: given.pop(k) for k in given.keys() & BiasSettings.__optional_keys__}
        )
        for key in given.keys() & {"losses", "models"}:
            given[key], options = _named(key.upper(), given[key], options)
        given |= {
            key: as_list(key, given[key], _LISTS[key]) for key in _LISTS.keys() & given.keys()
        }
        if isinstance(names := given.get("names"), Mapping):
            given["names"] = list(names.items())
        elif names is not None:
            given["names"] = read_descriptions(full_path(names))
        searched = {
            k: as_list(k, values, float) for k, values in given.pop("parameters", {}).items()
        }
        return replace(defaults, **given, parameters=searched, options=options)


def _named(table: str, given: Any, options: BiasOptions) -> tuple[object, BiasOptions]:
    """Objects join the plugin, and their names stand for them."""
    if isinstance(given, str):
        return given, options
    if not isinstance(given, Mapping):
        each = given if isinstance(given, Iterable) and not hasattr(given, "fit") else [given]
        pairs = [(_name_of(definition), definition) for definition in each]
        if len(given := dict(pairs)) < len({(n, n if n == d else id(d)) for n, d in pairs}):
            raise UserError("Several objects have one name. Give them in a dict that names them.")
    for name, definition in given.items():
        if not isinstance(definition, str):
            plugin = options.plugin or Plugin("in this program", "")
            options = replace(options, plugin=plugin.with_object(table, name, definition))
    return list(given), options


def _name_of(definition: object) -> str:
    named = getattr(definition, "function", definition)
    name = named if isinstance(named, str) else getattr(named, "__name__", type(named).__name__)
    return name.strip("<>")  # of a lambda
