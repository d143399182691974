"""Seeing a job through to its end."""

import sys
import threading
import time
from collections.abc import Callable

from spml_core.errors import UserError
from spml_core.jobs.lanes import run_job
from spml_core.jobs.queue import Job, Queue


def wait_with_bar(queue: Queue, job: Job) -> None:
    """With its progress on stderr, in a terminal or a notebook."""
    from tqdm import tqdm

    if job.needs:
        wait_with_bar(queue, queue.job(job.needs))
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    layout = "{percentage:3.0f}% |{bar:30}| {desc}"
    with tqdm(total=1, bar_format=layout, leave=False, disable=not watched) as bar:

        def show(now: Job) -> None:
            bar.n = min(now.progress, 1)
            bar.set_description_str(now.status)

        wait(queue, job, show)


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
