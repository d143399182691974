"""The training job: forms groups, trains them in slices, and stores each run as it finishes."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from spml_core.arrays import Ints, digest
from spml_core.errors import UserError
from spml_core.jobs.context import Context, Tick
from spml_core.jobs.pools import run_pieces
from spml_core.jobs.scoring import store_run
from spml_core.jobs.tasks import Train
from spml_core.plugins import Plugin, all_losses
from spml_core.text import counted, listed
from spml_core.training.protocols import Protocol
from spml_core.training.state import Features, Group, Head, Search
from spml_core.workspace import checkpoints
from spml_core.workspace.features import load_features
from spml_core.workspace.runs import Run, RunSpec, observed_labels, single_positives
from spml_core.workspace.store import Store

SLICE_SECONDS = 60  # between checkpoints
HEADS_IN_A_GROUP = 16  # more multiply no faster, and their runs would appear later


def run(task: Train, context: Context) -> None:
    store = context.store
    specs = {spec.key: spec for spec in task.runs}
    todo = [spec for key, spec in specs.items() if store.get(Run, key) is None]
    if not todo:
        return
    features = load_features(store, todo[0].study.features)
    losses = all_losses(task.plugin)
    progress = dict.fromkeys(specs, 1.0) | {spec.key: 0.0 for spec in todo}
    fresh, paused = _groups(store, todo), deque[Group]()
    diverged = []

    def show(status: list[dict[str, Any]]) -> None:
        for search in status:
            progress[search["key"]] = max(progress[search["key"]], search["progress"])
            spec = specs[search["key"]]
            search |= {"run": _title(spec), "bias": spec.bias}
        context.curves = status
        done = sum(share == 1 for share in progress.values())
        context.report(
            sum(progress.values()) / len(specs), f"{done} of {counted(len(specs), 'run')} done"
        )

    for group in run_pieces(
        train_slice,
        lambda: paused.popleft() if paused else next(fresh, None),
        (features, task.plugin),
        context=context,
        scheduler=task.scheduler,
        on_status=show,
    ):
        for search in group.searches:
            if not search.finished:
                checkpoints.save_checkpoint(store, search)
                continue
            if search.winner():
                store_run(store, specs[search.key], search, features, losses[group.loss].threshold)
            else:
                diverged.append(_title(specs[search.key]))
            checkpoints.drop_checkpoint(store, search.key)
            progress[search.key] = 1
        show(_status(group))
        if unfinished := [search for search in group.searches if not search.finished]:
            paused.append(replace(group, searches=unfinished))
    if diverged:
        raise UserError(
            f"Training diverged at every learning rate for {listed(diverged)}. "
            "Try a smaller one, or check the loss for log(0). Any other runs are stored."
        )


def train_slice(group: Group, shared: tuple[Features, Plugin | None], tick: Tick) -> Group:
    """What a worker runs, here or on a cluster."""
    from spml_core.training.engine import advance

    features, plugin = shared
    loss = all_losses(plugin)[group.loss]
    if plugin and group.loss in plugin.table("LOSSES"):
        loss = replace(loss, function=plugin.guard_loss(loss.function))
    advance(group, loss, features, seconds=SLICE_SECONDS, tick=lambda: tick(lambda: _status(group)))
    return group


def _groups(store: Store, specs: list[RunSpec]) -> Iterator[Group]:
    """Seed by seed, so that the whole table fills early. Labels are built only when needed."""
    alike = defaultdict(list)
    for spec in sorted(specs, key=lambda spec: spec.seed):
        alike[spec.seed, spec.method, digest(_rows(store, spec))].append(spec)
    for members in alike.values():
        first, rows = members[0], _rows(store, members[0])
        protocol, method = first.study.protocol, first.method
        candidates = protocol.candidates(len(rows), dict(method.search))
        heads_together = len(candidates) // max(len(protocol.batch_sizes), 1)
        size = max(1, HEADS_IN_A_GROUP // heads_together)
        val_labels = store.dataset.labels[store.dataset.splits.val]
        for start in range(0, len(members), size):
            searches = []
            for spec in members[start : start + size]:
                if spec.study.validation == "single":
                    val_labels = single_positives(store, spec, "val")
                heads = [Head(candidate) for candidate in candidates]
                searches.append(Search(spec.key, *observed_labels(store, spec), val_labels, heads))
                checkpoints.restore_checkpoint(store, searches[-1])
            yield Group(method.loss, protocol, first.seed, method.k, rows, searches)


def _rows(store: Store, spec: RunSpec) -> Ints:
    """Training images without any label are left out."""
    return np.flatnonzero(observed_labels(store, spec)[0].any(axis=1))


def _status(group: Group) -> list[dict[str, Any]]:
    """How far each run is, and the curves of its best candidate so far."""
    status = []
    for search in group.searches:
        best = max(search.heads, key=lambda head: max(head.val_maps, default=0))
        shares = [_share_done(head, group.protocol) for head in search.heads]
        status.append(
            {
                "key": search.key,
                "progress": min(sum(shares) / len(shares), 0.99),
                "losses": list(best.losses),
                "val_maps": list(best.val_maps),
            }
        )
    return status


def _share_done(head: Head, protocol: Protocol) -> float:
    expected = max(protocol.typical_epochs, head.epochs + 1)
    return head.epochs / expected if head.status == "training" else 1


def _title(spec: RunSpec) -> str:
    share = f" + {spec.full_fraction:.1%} full" if spec.full_fraction else ""
    return f"{spec.method.loss} on {spec.bias}{share}, seed {spec.seed}"
