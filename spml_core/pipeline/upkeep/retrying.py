"""A stopped job as it should run now: a user retries because they have mended something."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from spml_core.errors import look_up
from spml_core.jobs.tasks import Task
from spml_core.pipeline.labels.drawing import label_set
from spml_core.pipeline.runs.job import Check, Train
from spml_core.pipeline.upkeep.redrawing import options_of
from spml_core.plugins import Plugin, all_losses
from spml_core.workspace.label_sets import LabelSet
from spml_core.workspace.specs import Method, RunSpec
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


def mended(
    workspace: Workspace,
    chosen: str | Path | None,
    in_use: str | Path | None,
    scheduler: str | None,
    task: Task,
) -> Task:
    """The plugin is the `chosen` one, the job's own file, or the one `in_use` under that name."""
    if hasattr(task, "scheduler"):
        task = replace(task, scheduler=scheduler)
    stores = (each for found in workspace.stores().values() for each in found.versions())
    store = next((s for s in stores if (s.id, s.version) == (task.store, task.version)), None)
    if not (store and isinstance(task, Train | Check) and (old := task.plugin)):
        return task
    files = (Path(path) for path in (old.path, in_use) if path)
    path = chosen or next((f for f in files if f.name == old.file_name and f.is_file()), None)
    if not path:
        return task
    new = Plugin.read(path)
    if new.source == old.source:
        return replace(task, plugin=new) if chosen else task
    if not chosen and old.working_folder:
        new = dataclasses.replace(new, working_folder=old.working_folder)
    runs = tuple(_with_plugin(store, spec, old, new) for spec in task.runs)
    return replace(task, plugin=new, runs=runs)


def _with_plugin(store: Store, spec: RunSpec, old: Plugin, new: Plugin) -> RunSpec:
    if spec.method.source:
        spec = replace(spec, method=_method(spec.method, old, new))
    if spec.biased and spec.bias in old.table("BIASES") and spec.label_set:
        options = options_of(store, store.require(LabelSet, spec.label_set), old)
        drawn = label_set(store, spec.bias, spec.seed, dataclasses.replace(options, plugin=new))
        spec = replace(spec, label_set=drawn.key, bias_variant=drawn.variant, bias_note=drawn.note)
    return spec


def _method(method: Method, old: Plugin, new: Plugin) -> Method:
    """Values that the user gave for a parameter stay. The others are the new file's."""
    if not method.traits.takes_loss:
        return replace(method, source=new.source)
    before, now = (look_up("loss", method.loss, all_losses(each)).search for each in (old, new))
    given = {name: values for name, values in method.search if values != tuple(before[name])}
    search = tuple((name, given.get(name, tuple(map(float, now[name])))) for name in now)
    return replace(method, search=search, source=new.source)
