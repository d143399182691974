"""Running one lane's jobs, until there are none."""

import os
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from filelock import Timeout

from spml_core.errors import UserError, explained
from spml_core.jobs.context import Cancelled, Context
from spml_core.jobs.queue import Queue
from spml_core.plugins import Plugin


def serve(queue: Queue, lane: str) -> None:
    lock = queue.lock(lane)

    def waiting() -> int | None:
        return next((id for id, its_lane in queue.ready().items() if its_lane == lane), None)

    def abandon(id: int, reason: BaseException) -> None:
        # Only exiting can stop a long call into a library, such as a model's download.
        with suppress(UserError):  # with no room to say so, it will count as crashed
            _end(queue, id, reason)
            lock.release()
            queue.tend()  # starts a new worker, if other jobs are waiting
        os._exit(0)

    # The queue is looked at again after the lock is let go, for a job that came in just then.
    while waiting():
        try:
            held = lock.acquire(blocking=False)
        except Timeout:
            return
        with held:
            while id := waiting():
                run_job(queue, id, abandon)
                queue.tend()


def run_job(
    queue: Queue, id: int, on_stuck: Callable[[int, BaseException], None] = lambda id, reason: None
) -> None:
    # Read when torch loads. Threads that spin while they wait run 2 to 3 times slower as soon as
    # anything else wants a core, and are no faster on an idle machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with queue.lock(id):
        if not queue.claim(id):
            return
        try:
            with explained(), Context(queue, id, partial(on_stuck, id)) as context:
                plugin: Plugin | None = getattr(context.task, "plugin", None)
                with plugin.in_working_folder() if plugin else nullcontext():
                    context.task.run(context)
        except KeyboardInterrupt:
            queue.end(id, "cancelled")
            raise
        except (Cancelled, Exception) as error:
            _end(queue, id, error)
        else:
            queue.end(id, "done")


def _end(queue: Queue, id: int, reason: BaseException) -> None:
    if isinstance(reason, Cancelled):
        queue.end(id, "cancelled")
    elif isinstance(reason, UserError):
        queue.end(id, "failed", str(reason))
    else:
        queue.end(id, "failed", f"{type(reason).__name__}: {reason} (see worker.log)")
        with (queue.workspace.home / "worker.log").open("a") as log:
            traceback.print_exception(reason, file=log)
