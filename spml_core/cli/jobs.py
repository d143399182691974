"""`spml jobs`, and the waiting that other commands share."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from spml_core.cli.common import Json, print_json, print_table, stderr
from spml_core.errors import UserError
from spml_core.jobs.queue import Job, Queue
from spml_core.jobs.waiting import wait_with_bar
from spml_core.lab import Lab
from spml_core.studies.base import Plan
from spml_core.workspace.workspace import Workspace

commands = typer.Typer()

Detach = Annotated[bool, typer.Option("--detach", help="Queue the job and return at once.")]
Foreground = Annotated[
    bool, typer.Option("--foreground", help="Work in this process, not in a background worker.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")
]


@commands.command()
def jobs(
    cancel: Annotated[int | None, typer.Option(metavar="ID", help="Stop this job.")] = None,
    retry: Annotated[int | None, typer.Option(metavar="ID", help="Queue it again.")] = None,
    plugin: Annotated[
        Path | None, typer.Option(help="Retry with this plugin. By default the job's own file.")
    ] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """List background jobs, or cancel or retry one."""
    lab = Lab()
    if (plugin or scheduler) and retry is None:
        raise UserError("--plugin and --scheduler are for --retry. Give the job's id with that.")
    if cancel is not None:
        lab.cancel(cancel)
    if retry is not None:
        lab.retry(retry, plugin=plugin, scheduler=scheduler)
        place = scheduler or "this computer (for a cluster, give --scheduler)"
        stderr.print(f"Job {retry} is queued again, on {place}.")
    print_jobs(lab.jobs(), as_json)


def print_jobs(found: list[Job], as_json: bool) -> None:
    rows = [asdict(job) for job in found]
    if as_json:
        print_json(rows)
    elif rows:
        print_table(pd.DataFrame(rows)[["id", "state", "progress", "dataset", "title"]])
        for job in found:
            if job.error:
                print(f"Job {job.id}: {job.error}")
    else:
        print("No jobs.")


class CommandLab(Lab):
    """Waits for a background worker and shows its progress, or does as the flags say."""

    def __init__(
        self,
        plugin: Path | None = None,
        detach: bool = False,
        foreground: bool = False,
        as_json: bool = False,
    ) -> None:
        super().__init__(plugin=plugin)
        self._queue, self._flags = open_queue(detach, foreground), (detach, as_json)

    def _carry_out(self, plan: Plan) -> None:
        if estimate := plan.describe():
            stderr.print(estimate)
        follow(self._queue, plan.queue(self._queue), *self._flags)


def open_queue(detach: bool, foreground: bool) -> Queue:
    if detach and foreground:
        raise UserError("Choose one of --detach and --foreground.")
    return Queue(Workspace(), start_workers=not foreground)


def follow(queue: Queue, job: Job | None, detach: bool, as_json: bool) -> None:
    """Wait for a job, with its progress on stderr. With `detach`, print the job and exit."""
    if detach:
        print_jobs([job] if job else [], as_json)
        raise typer.Exit
    if job is None:
        return
    if job.needs:
        follow(queue, queue.job(job.needs), detach, as_json)
    stderr.print(f"Job {job.id}: {job.title}")
    try:
        wait_with_bar(queue, job)
    except KeyboardInterrupt:
        if queue.job(job.id).active:
            stderr.print(f"The job goes on. To stop it: spml jobs --cancel {job.id}")
        raise
