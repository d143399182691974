"""The process that runs one lane's jobs, and exits when there are none."""

import importlib
import os
import sys
import traceback
from collections.abc import Callable

from filelock import Timeout

from spml_core.errors import UserError
from spml_core.jobs.context import Cancelled, Context
from spml_core.jobs.queue import Queue
from spml_core.workspace.workspace import Workspace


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
                task = context.task
                # Imported late: torch takes seconds, and a download does not need it.
                importlib.import_module(f"spml_core.jobs.{task.kind}").run(task, context)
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


if __name__ == "__main__":
    if hasattr(os, "nice"):
        os.nice(10)  # the dashboard comes first
    serve(Queue(Workspace(sys.argv[1])), sys.argv[2])
