"""The curves of the runs that a job is training now."""

import streamlit as st

from spml_core.jobs.queue import Job
from spml_core.studies.runs.curves import learning
from spml_core.studies.runs.run_details import live_curves
from spml_core.ui import jobs, widgets


def curves(job: Job) -> None:
    table = live_curves(jobs.queue(), job)
    if not table.empty:
        for column, value in zip(st.columns(2), ("loss", "val_map"), strict=True):
            with column:
                widgets.chart(learning(table, value, height=280), f"live-{value}-{job.id}")
