"""`spml jobs`, and the waiting that other commands share."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

from spml_core.api.base import Plan
from spml_core.api.lab import Lab
from spml_core.cli.common import Json, print_json, print_table, tell
from spml_core.errors import UserError
from spml_core.jobs.queue import Job, Queue
from spml_core.jobs.waiting import wait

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
        tell(f"Job {retry} is queued again, on {place}.")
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
        if detach and foreground:
            raise UserError("Choose one of --detach and --foreground.")
        super().__init__(plugin=plugin)
        self._queue = Queue(self._workspace, start_workers=not foreground)
        self._detach, self._as_json = detach, as_json

    def _carry_out(self, plan: Plan) -> None:
        if estimate := plan.describe():
            tell(estimate)
        job = plan.queue(self._queue)
        if self._detach:
            print_jobs([job] if job else [], self._as_json)
            raise typer.Exit
        if job:
            self._follow(job)

    def _follow(self, job: Job) -> None:
        if job.needs:
            self._follow(self._queue.job(job.needs))
        tell(f"Job {job.id}: {job.title}")
        try:
            wait(self._queue, job)
        except KeyboardInterrupt:
            if self._queue.job(job.id).active:
                tell(f"The job goes on. To stop it: spml jobs --cancel {job.id}")
            raise
