"""The curves of the runs that a job is training now."""

from spml_core.jobs.queue import Job
from spml_core.studies.runs.curves import BY_EPOCH
from spml_core.ui import context
from spml_core.ui.results.overlays import draw


def curves(job: Job) -> None:
    draw(context.lab().live_curves(job), f"live-{job.id}", BY_EPOCH)
