"""The old name of `records`, until its last importers have moved."""

from spml_core.studies.runs.records import describe_run, find_study, run_table, studies

__all__ = ["describe_run", "find_study", "run_table", "studies"]
