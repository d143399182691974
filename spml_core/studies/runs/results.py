"""Stored runs as tables. Runs that differ in more than their seed are never averaged."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from spml_core.errors import UserError, look_up
from spml_core.studies.runs.naming import bias_labels, method_labels, study_title, told_apart
from spml_core.text import counted
from spml_core.workspace.runs import SCORED_ON, Run, by_identity, scored_on
from spml_core.workspace.specs import Setup
from spml_core.workspace.store import Store


@dataclass(frozen=True)
class Table:
    """The runs of one study and one full fraction. The ceiling belongs to every fraction."""

    store: Store
    study: str
    full_fraction: float
    runs: dict[str, Run]
    frame: pd.DataFrame  # their `run_table`

    @cached_property
    def cells(self) -> pd.DataFrame:
        return cells(self.frame)

    @property
    def caption(self) -> str:
        data = self.store.name + " (synthetic data)" * self.store.dataset.synthetic
        share = f", {100 * self.full_fraction:g}% fully labelled" if self.full_fraction else ""
        text = f"Test mAP on {data}: {self.study}{share}. Mean ± standard deviation over seeds."
        return f"{text} {self.scoring_note}".strip()

    @property
    def scoring_note(self) -> str:
        """Empty where the test labels are full."""
        return SCORED_ON[scored_on(self.store)]

    def rows(self) -> list[str]:
        return list(self.cells["row"].unique())

    def columns(self, row: str) -> list[str]:
        return list(self.cells.loc[self.cells["row"] == row, "column"])

    def cell(self, row: str, column: str) -> list[Run]:
        """Its runs by seed; none where it is empty."""
        chosen = (self.frame["row"] == row) & (self.frame["column"] == column)
        return [self.runs[key] for key in self.frame.loc[chosen, "key"]]

    def require(self, row: str, column: str) -> list[Run]:
        look_up("loss in this table", row, dict.fromkeys(self.rows()))
        look_up(f"bias with runs of {row}", column, dict.fromkeys(self.columns(row)))
        return self.cell(row, column)

    def edge_warning(self) -> str | None:
        flagged = self.frame["at_edge"].str.split(", ").explode()
        counts = flagged[flagged != ""].value_counts()
        if counts.empty:
            return None
        where = ", ".join(f"{count} at the {edge}" for edge, count in counts.items())
        return (
            f"Of {counted(len(self.frame), 'run')}, some did best at the edge of their search: "
            f"{where}. A wider search might score higher."
        )


def studies(store: Store) -> dict[str, list[Run]]:
    """The stored runs that may share a table, by the title of what they share. Newest first."""
    return by_study(store, store.all(Run)[::-1])


def tables(store: Store, study: str, runs: Sequence[Run]) -> dict[float, Table]:
    """A study's tables, by full fraction."""
    frame, by_key = run_table(runs), {run.key: run for run in runs}
    ceiling = frame["keeps_all"]
    return {
        share: Table(
            store, study, share, by_key, frame[ceiling | (frame["full_fraction"] == share)]
        )
        for share in sorted(set(frame.loc[~ceiling, "full_fraction"])) or [0.0]
    }


def all_tables(store: Store, runs: Iterable[Run]) -> list[Table]:
    return [
        table
        for study, its_runs in by_study(store, runs).items()
        for table in tables(store, study, its_runs).values()
    ]


def find_table(store: Store, study: str | None, full_fraction: float) -> Table:
    found = tables(store, *find_study(store, study))
    return look_up("full fraction", f"{full_fraction:g}", {f"{s:g}": found[s] for s in found})


def by_study(store: Store, runs: Iterable[Run]) -> dict[str, list[Run]]:
    grouped: dict[Setup, list[Run]] = {}
    for run in runs:
        grouped.setdefault(run.spec.study, []).append(run)
    titles = told_apart({study: study_title(store, study) for study in grouped})
    return {title: grouped[study] for study, title in titles.items()}


def find_study(store: Store, title: str | None = None) -> tuple[str, list[Run]]:
    """The study of that title, or by default the one with the newest run."""
    found = studies(store)
    if not found:
        raise UserError(f"{store.name!r} has no runs yet. Try `spml train {store.name}`.")
    title = title or next(iter(found))
    return title, look_up("study", title, found)


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run. `row` and `column` name its cell: the loss and the bias, with what
    tells them apart where the runs hold several variants of one."""
    runs = list(by_identity(runs).values())
    methods = method_labels({run.spec.method for run in runs})
    biases = bias_labels({(r.spec.bias, r.spec.bias_variant): r.spec.bias_note for r in runs})
    table = describe_runs(runs)
    table["biased"] = [run.spec.biased for run in runs]
    table["keeps_all"] = [run.spec.keeps_all for run in runs]
    table["row"] = pd.Categorical(
        [methods[run.spec.method] for run in runs], list(methods.values()), ordered=True
    )
    table["column"] = pd.Categorical(
        [biases[run.spec.bias, run.spec.bias_variant] for run in runs],
        list(biases.values()),
        ordered=True,
    )
    return table.sort_values(["row", "column", "full_fraction", "seed"], ignore_index=True)


def describe_runs(runs: Iterable[Run]) -> pd.DataFrame:
    return pd.DataFrame(map(describe_run, runs))


def describe_run(run: Run) -> dict[str, Any]:
    spec, chosen = run.spec, run.candidates[run.chosen]
    return {
        "loss": spec.method.loss,
        "bias": spec.bias,
        "seed": spec.seed,
        "protocol": spec.study.protocol.name,
        "full_fraction": spec.full_fraction,
        "lr": chosen.lr,
        "batch_size": chosen.batch_size,
        "epoch": run.epoch,
        "val_map": run.val_map,
        "test_map": run.test_map,
        "precision": run.precision,
        "recall": run.recall,
        "auroc": run.auroc,
        "threshold": run.threshold,
        "parameters": chosen.parameters,
        "k": spec.method.k,
        "validation": spec.study.validation,
        "bias_note": spec.bias_note,
        "missing_rate": run.missing_rate,
        "diverged": len(run.diverged),
        "at_edge": edges(run),
        "features": spec.study.features,
        "key": run.key,
        "model": spec.method.model,
        "scored_on": run.scored_on,
    }


def edges(run: Run) -> str:
    """Where the best setting is at the edge of the search, so a better one may lie beyond."""
    protocol, chosen = run.spec.study.protocol, run.candidates[run.chosen]
    rates, found = sorted({candidate.lr for candidate in run.candidates}), []
    if len(rates) > 1 and chosen.lr in (rates[0], rates[-1]):
        found.append("lowest rate" if chosen.lr == rates[0] else "highest rate")
    if run.epoch in (1, protocol.epochs):
        found.append("first epoch" if run.epoch == 1 else "last epoch")
    return ", ".join(found)


def cells(table: pd.DataFrame) -> pd.DataFrame:
    """Mean, sample deviation and count of test mAP over seeds."""
    names = ["row", "column", "loss", "bias", "biased", "full_fraction"]
    return (
        table.groupby(names, observed=True)
        .agg(
            mean=("test_map", "mean"),
            deviation=("test_map", "std"),
            seeds=("seed", "size"),
            val_mean=("val_map", "mean"),
        )
        .reset_index()
    )


def wide(summary: pd.DataFrame, values: str) -> pd.DataFrame:
    """Cells of one full fraction, with losses down and biases across."""
    table = summary.pivot(index="row", columns="column", values=values)
    table = table.reindex(  # with gaps, pivot orders them as they first appear
        index=summary["row"].sort_values().unique(),
        columns=summary["column"].sort_values().unique(),
    )
    return table.set_axis(list(table.index)).set_axis(list(table.columns), axis=1)
