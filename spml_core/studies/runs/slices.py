"""Training groups a slice of time after another, with checkpoints between, here or on a cluster."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any

from spml_core.jobs.context import Context, Tick
from spml_core.jobs.pools import run_pieces
from spml_core.plugins import Plugin, all_losses
from spml_core.text import counted
from spml_core.training.protocols import SearchProtocol
from spml_core.training.state import Features, Group, Head, Search
from spml_core.workspace import checkpoints

SLICE_SECONDS = 60  # between checkpoints
HEADS_IN_A_GROUP = 16  # more multiply no faster, and their runs would appear later


def train_groups(
    groups: Iterator[Group],
    features: Features,
    *,
    todo: Iterable[str],
    legends: Mapping[str, dict[str, str]],
    context: Context,
    scheduler: str | None,
    plugin: Plugin | None = None,
) -> Iterator[Search]:
    """Yield each search once it is finished. Its checkpoint goes when the caller has stored it.

    `legends` has every key of the job, stored ones too, with what to show beside its curves.
    """
    store, paused = context.store, deque[Group]()
    progress = dict.fromkeys(legends, 1.0) | dict.fromkeys(todo, 0.0)

    streams, threads = 1, None
    if not scheduler:
        from spml_core.training.hardware import MOST_STREAMS, share_cores

        first = list(islice(groups, MOST_STREAMS))
        streams, threads = share_cores(len(first), first[0].searches[0].named.size)
        groups = chain(first, groups)

    def next_group() -> Group | None:
        if paused:
            return paused.popleft()
        group = next(groups, None)
        for search in group.searches if group else ():
            checkpoints.restore_checkpoint(store, search)
        return group

    def show(status: list[dict[str, Any]]) -> None:
        for search in status:
            progress[search["key"]] = max(progress[search["key"]], search["progress"])
        # Of several groups under way, the curves follow one until it is done.
        followed = {search["key"] for search in context.curves if progress[search["key"]] < 1}
        if not followed or followed & {search["key"] for search in status}:
            context.curves = [search | legends[search["key"]] for search in status]
        shares = list(progress.values())
        done = f"{shares.count(1)} of {counted(len(shares), 'run')} done"
        context.report(sum(shares) / len(shares), done)

    for group in run_pieces(
        train_slice,
        next_group,
        (features, plugin, threads),
        context=context,
        scheduler=scheduler,
        streams=streams,
        on_status=show,
    ):
        for search in group.searches:
            if search.finished:
                yield search
                checkpoints.drop_checkpoint(store, search.key)
                progress[search.key] = 1
            else:
                checkpoints.save_checkpoint(store, search)
        show(_status(group))
        if unfinished := [search for search in group.searches if not search.finished]:
            paused.append(replace(group, searches=unfinished))


def train_slice(
    group: Group, shared: tuple[Features, Plugin | None, int | None], tick: Tick
) -> Group:
    """What a worker runs, here or on a cluster."""
    from spml_core.training.engine import advance
    from spml_core.training.hardware import threads_limited_to

    features, plugin, threads = shared
    loss = all_losses(plugin)[group.loss]
    if plugin and group.loss in plugin.table("LOSSES"):
        loss = replace(loss, function=plugin.guard_loss(loss.function))
    report = partial(tick, partial(_status, group))
    with threads_limited_to(threads):
        advance(group, loss, features, seconds=SLICE_SECONDS, tick=report)
    return group


def _status(group: Group) -> list[dict[str, Any]]:
    """How far each search is, and the curves of its best candidate so far."""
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


def _share_done(head: Head, protocol: SearchProtocol) -> float:
    expected = max(protocol.typical_epochs, head.epochs + 1)
    return head.epochs / expected if head.status == "training" else 1
