"""Seeing a job through to its end."""

import threading
import time
from collections.abc import Callable

from spml_core.errors import UserError
from spml_core.jobs.lanes import run_job
from spml_core.jobs.queue import Job, Queue


def wait(queue: Queue, job: Job, show: Callable[[Job], None] = lambda job: None) -> None:
    """Return once the job is done, or raise its error. A queue without workers runs it here."""

    def watch() -> None:
        while (now := queue.job(job.id)).active:
            show(now)
            time.sleep(0.2)

    if job.needs:
        wait(queue, queue.job(job.needs))
    if queue.start_workers:
        watch()
    else:
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        run_job(queue, job.id)
        watcher.join()
    ended = queue.job(job.id)
    if ended.state != "done":
        raise UserError(ended.error or f"Job {ended.id} was cancelled.")
