"""Seeing a job through to its end."""

import sys
import threading
from typing import Protocol

from tqdm import tqdm

from spml_core.errors import UserError
from spml_core.jobs.lanes import run_job
from spml_core.jobs.queue import Job, Queue

POLL_SECONDS = 0.2


class Plan(Protocol):
    """Work that has been checked and estimated. Nothing is made until the plan is queued."""

    def describe(self) -> str:
        """Say what is still to do, and how long it should take."""

    def queue(self, queue: Queue) -> Job | None:
        """Queue what is still to do, and return the last job. Return None if all is stored."""


def wait(queue: Queue, job: Job) -> None:
    """Return once the job is done, or raise its error. A queue without workers runs it here."""
    if job.needs:
        wait(queue, queue.job(job.needs))
    if not queue.start_workers:
        enough = threading.Event()
        watcher = threading.Thread(target=_watch, args=(queue, job, enough), daemon=True)
        watcher.start()
        try:
            run_job(queue, job.id)
        finally:
            enough.set()
            watcher.join()
    _watch(queue, job, threading.Event())  # a worker has it, or another process took it first
    ended = queue.job(job.id)
    if ended.state != "done":
        raise UserError(ended.error or f"Job {ended.id} was cancelled.")


def _watch(queue: Queue, job: Job, enough: threading.Event) -> None:
    """With its progress on stderr, in a terminal or a notebook."""
    watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    layout = "{percentage:3.0f}% |{bar:30}| {desc}"
    with tqdm(total=1, bar_format=layout, leave=False, disable=not watched) as bar:
        while not enough.is_set() and (now := queue.job(job.id)).active:
            bar.n = min(now.progress, 1)
            bar.set_description_str(now.status)
            enough.wait(POLL_SECONDS)
