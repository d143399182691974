"""Running a job's pieces on dask.distributed workers. Only this process writes to the workspace."""

import contextlib
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import distributed

from spml_core.arrays import digest
from spml_core.errors import UserError
from spml_core.jobs.context import Context, Tick, every

CONNECT_SECONDS = 3
dask: Any = distributed  # its public functions are untyped


class _Shared(distributed.WorkerPlugin):
    """The data that all pieces of a job share, as a Dask plugin.

    Unlike scattered data, a plugin survives the loss of a worker and reaches those that join later.
    """

    def __init__(self, value: object, attempt: str) -> None:
        self.value, self.attempt = value, attempt


def run_on_cluster(
    function: Callable[[Any, Any, Tick], Any],
    next_piece: Callable[[], Any],
    shared: object,
    context: Context,
    scheduler: str,
    on_status: Callable[[Any], None],
) -> Iterator[Any]:
    # Named after the job, so that a retry replaces what a killed attempt left behind.
    name = "spml-" + digest(str(context.workspace.home), context.id)
    attempt = uuid.uuid4().hex
    statuses: list[Any] = []
    running: set[Any] = set()
    with _connect(scheduler) as client, client.as_current():
        try:
            client.subscribe_topic(attempt, lambda event: statuses.append(event[1]["status"]))
            client.register_plugin(_Shared(shared, attempt), name=name)
            while True:
                threads = sum(client.nthreads().values())
                while len(running) < max(threads, 1) and (piece := next_piece()) is not None:
                    running.add(client.submit(_run, function, piece, name, attempt, pure=False))
                if not running:
                    return
                context.check()
                if not threads:
                    context.say(f"Waiting for a worker to join {scheduler}")
                with contextlib.suppress(TimeoutError):
                    dask.wait(running, timeout=0.2, return_when="FIRST_COMPLETED")
                while statuses:
                    on_status(statuses.pop(0))
                for future in [future for future in running if future.done()]:
                    running.remove(future)
                    yield future.result()
        except (OSError, distributed.CancelledError, distributed.KilledWorker) as error:
            raise UserError(
                f"The cluster at {scheduler} failed ({type(error).__name__}: {error}). "
                "Check its scheduler and workers, then retry; finished work is kept."
            ) from error
        finally:
            # Dask lets a cancelled task run on, so tasks stop when they find their plugin gone.
            with contextlib.suppress(Exception):
                client.unregister_worker_plugin(name)


def _connect(scheduler: str) -> Any:
    try:
        return dask.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"No Dask scheduler answers at {scheduler}. Check the address (tcp://HOST:8786) and "
            "that `dask scheduler` is running, or leave the address out to work on this computer."
        ) from error


def _run(function: Callable[[Any, Any, Tick], Any], piece: object, name: str, attempt: str) -> Any:
    worker, due = dask.get_worker(), every(0.5)

    def current() -> _Shared:
        shared: _Shared | None = worker.plugins.get(name)
        if shared is None or shared.attempt != attempt:
            raise UserError("The job was stopped.")
        return shared

    def tick(status: Callable[[], Any]) -> None:
        current()
        if due():
            worker.log_event(attempt, {"status": status()})

    return function(piece, current().value, tick)
