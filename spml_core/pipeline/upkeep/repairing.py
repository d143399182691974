"""Making again what a damaged or deleted file held, from the record that says how it was made."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from spml_core.errors import UserError
from spml_core.jobs.queue import Job, Queue
from spml_core.jobs.tasks import Task
from spml_core.pipeline.feature_sets import plan_remaking
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.labels.drawing import label_set
from spml_core.pipeline.runs.job import Check, Train
from spml_core.pipeline.runs.sweep_job import Point, Sweep
from spml_core.pipeline.upkeep.redrawing import options_of
from spml_core.plugins import Plugin
from spml_core.text import counted
from spml_core.training.models import MODELS
from spml_core.workspace.answers import Checks
from spml_core.workspace.features import FeatureSet, PhraseSet, RegionSet
from spml_core.workspace.label_sets import LabelSet
from spml_core.workspace.runs import Run, by_identity
from spml_core.workspace.store import Address, Record, Store


@dataclass(frozen=True)
class Repair:
    store: Store
    remade: list[Record] = field(default_factory=list)
    lost: dict[Address, str] = field(default_factory=dict)  # with what the user can do about it
    draws: list[tuple[LabelSet, BiasOptions]] = field(default_factory=list)
    tasks: list[Task] = field(default_factory=list)

    @property
    def counts(self) -> dict[str, int]:
        return dict(Counter(record.noun or record.kind for record in self.remade))

    def describe(self) -> str:
        things = ", ".join(counted(count, noun) for noun, count in self.counts.items())
        return f"Damaged, and to be made again: {things}." if things else ""

    def queue(self, queue: Queue) -> Job | None:
        """Label sets are drawn at once. Each job waits for the one before: features come first."""
        for drawn, options in self.draws:
            label_set(self.store, drawn.bias, drawn.seed, options)
        job = None
        for task in self.tasks:
            job = queue.submit(task, f"Repair {self.store.name}: {task.kind} again", job)
        return job


def plan_repair(store: Store, plugin: Plugin | None, scheduler: str | None) -> Repair:
    repair = Repair(store)
    kinds = LabelSet, FeatureSet, RegionSet, PhraseSet, Point
    records = [record for kind in kinds for record in store.all(kind)]
    records += by_identity(store.all(Run)).values()
    damaged = [record for record in records if not _is_whole(store, record)]
    runs, points = defaultdict(list), defaultdict(list)
    for record in damaged:
        try:
            if lost := next((each for each in record.sources() if each in repair.lost), None):
                raise UserError(repair.lost[lost])
            match record:
                case LabelSet(imported=True):
                    raise UserError(
                        f"The labels {record.bias!r} were {record.note}. Import them again."
                    )
                case LabelSet():
                    repair.draws.append((record, options_of(store, record, plugin)))
                case Run(spec=spec) if spec.method.model not in MODELS:
                    raise UserError(f"The scores of {spec.method.name} are yours. Add them again.")
                case Run(spec=spec) if spec.method.outdated:
                    raise UserError(
                        f"{spec.method.name} was trained with an earlier recipe, which cannot be "
                        "repeated. Remove the run and train it again."
                    )
                case Run(spec=spec):
                    runs[spec.study, replace(spec.method, loss="", search=(), k=None)].append(spec)
                case Point(spec=point):
                    points[point.study].append(point)
                case _:
                    repair.tasks.extend(_extraction(store, record, scheduler))
            repair.remade.append(record)
        except UserError as reason:
            repair.lost[record.address] = str(reason)
    place: dict[str, Any] = {"dataset": store.name, "store": store.id, "scheduler": scheduler}
    place["version"] = store.version
    for (setup, method), specs in runs.items():
        stored = Plugin("stored-with-the-run.py", method.source) if method.source else None
        its_plugin = plugin if plugin and plugin.source == method.source else stored
        task = Check if setup.checked else Train
        repair.tasks.append(task(runs=tuple(specs), plugin=its_plugin, **place))
    repair.tasks.extend(Sweep(points=tuple(specs), **place) for specs in points.values())
    return repair


def _is_whole(store: Store, record: Record) -> bool:
    if isinstance(record, Run) and record.spec.study.checked:
        return store.intact(record) and store.usable(Checks, record.spec.identity) is not None
    return store.intact(record, thorough=True)


def _extraction(store: Store, record: Record, scheduler: str | None) -> list[Task]:
    key = record.features if isinstance(record, PhraseSet) else record.key
    phrases = record.phrases if isinstance(record, PhraseSet) else ()
    features, regions = store.require(FeatureSet, key), isinstance(record, RegionSet)
    task = plan_remaking(store, features, scheduler, regions, phrases).extraction
    return [task] if task else []
