"""Seeing a job through to its end."""

import sys
import threading
import time

from tqdm import tqdm

from spml_core.errors import UserError
from spml_core.jobs.lanes import run_job
from spml_core.jobs.queue import Job, Queue

LONGEST_PAUSE = 0.3  # in seconds; a look at the queue takes time from the work


def wait(queue: Queue, job: Job) -> None:
    """Return once the job is done, or raise its error. A queue without workers runs it here."""
    if job.needs:
        wait(queue, queue.job(job.needs))
    if queue.start_workers:
        _watch(queue, job)
    else:
        watcher = threading.Thread(target=_watch, args=(queue, job), daemon=True)
        watcher.start()
        run_job(queue, job.id)
        watcher.join()
    ended = queue.job(job.id)
    if ended.state != "done":
        raise UserError(ended.error or f"Job {ended.id} was cancelled.")


def _watch(queue: Queue, job: Job) -> None:
    """With its progress on stderr, in a terminal or a notebook."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    layout = "{percentage:3.0f}% |{bar:30}| {desc}"
    pause = 0.02
    with tqdm(total=1, bar_format=layout, leave=False, disable=not watched) as bar:
        while (now := queue.job(job.id)).active:
            bar.n = min(now.progress, 1)
            bar.set_description_str(now.status)
            time.sleep(pause := min(1.5 * pause, LONGEST_PAUSE))
