"""Running one lane's jobs, until there are none."""

import os
import sys
import traceback
from collections.abc import Callable

from filelock import Timeout

from spml_core.errors import UserError
from spml_core.jobs.context import Cancelled, Context
from spml_core.jobs.queue import Queue


def serve(queue: Queue, lane: str) -> None:
    def waiting() -> int | None:
        return next((id for id, its_lane in queue.ready().items() if its_lane == lane), None)

    def abandon(id: int) -> None:
        # Only exiting can stop a long call into a library, such as a model's download.
        queue.end(id, "cancelled")
        if waiting():
            os.execv(sys.executable, sys.orig_argv)
        os._exit(0)

    # The queue is looked at again after the lock is let go, for a job that came in just then.
    while waiting():
        try:
            held = queue.lock(lane).acquire(blocking=False)
        except Timeout:
            return
        with held:
            while id := waiting():
                run_job(queue, id, abandon)
                queue.tend()


def run_job(queue: Queue, id: int, on_stuck: Callable[[int], None] = lambda id: None) -> None:
    # Read when torch loads. Threads that spin while they wait run 2 to 3 times slower as soon as
    # anything else wants a core, and are no faster on an idle machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    with queue.lock(id):
        if not queue.claim(id):
            return
        try:
            with Context(queue, id, lambda: on_stuck(id)) as context:
                context.task.run(context)
        except Cancelled:
            queue.end(id, "cancelled")
        except KeyboardInterrupt:
            queue.end(id, "cancelled")
            raise
        except UserError as error:
            queue.end(id, "failed", str(error))
        except Exception as error:
            queue.end(id, "failed", f"{type(error).__name__}: {error} (see worker.log)")
            with (queue.workspace.home / "worker.log").open("a") as log:
                traceback.print_exc(file=log)
        else:
            queue.end(id, "done")
