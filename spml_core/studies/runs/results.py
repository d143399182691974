"""Stored runs as tables. Runs that differ in more than their seed are never averaged."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from spml_core.errors import UserError, look_up
from spml_core.studies.runs.measures import MAP, MEASURES, Measure
from spml_core.studies.runs.naming import bias_labels, method_labels, study_title, told_apart
from spml_core.text import counted
from spml_core.training.models import MODELS
from spml_core.workspace.runs import SCORED_ON, Run, by_identity, scored_on
from spml_core.workspace.specs import ELSEWHERE, Setup
from spml_core.workspace.store import Store

BASELINE = "uniform"
REGIONS_NOTE = (
    "The recipe of the models that see regions was shaped on a sample of COCO, whose classes are "
    "familiar to the backbones, so other data may gain less. Their figures are not comparable "
    "with the paper's."
)


@dataclass(frozen=True)
class Table:
    """The runs of one study and one full fraction. The ceiling belongs to every fraction."""

    store: Store
    study: str
    full_fraction: float
    runs: dict[str, Run]  # of the whole study
    frame: pd.DataFrame  # the `run_table` of those in this table
    measure: Measure = MAP
    chosen_rows: tuple[str, ...] = ()  # as `arranged` was told
    renamed: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def cells(self) -> pd.DataFrame:
        return cells(self.frame, self.measure)

    @property
    def caption(self) -> str:
        data = self.store.name + " (synthetic data)" * self.store.dataset.synthetic
        share = f", {100 * self.full_fraction:g}% fully labelled" if self.full_fraction else ""
        spread = "Mean ± standard deviation over seeds." * bool((self.cells["seeds"] > 1).any())
        title = f"Test {self.measure.title} on {data}: {self.study}{share}."
        notes = [self.threshold_note, self.scoring_note, self.origin_note]
        return " ".join(filter(None, [title, spread, *notes]))

    @property
    def origin_note(self) -> str:
        rows = self.frame.loc[self.frame["model"] == ELSEWHERE, "row"].unique()
        return f"Made elsewhere, and only scored here: {', '.join(rows)}." * bool(len(rows))

    @property
    def scoring_note(self) -> str:
        """Empty where the test labels are full."""
        return SCORED_ON[scored_on(self.store)]

    @property
    def threshold_note(self) -> str:
        """Empty where the measure has no threshold."""
        if not self.measure.thresholded:
            return ""
        rows = self.frame.groupby("threshold")["row"].unique()
        (usual, _), *others = sorted(rows.items(), key=lambda pair: -len(pair[1]))
        unusual = "; ".join(f"{value:g} for {', '.join(names)}" for value, names in others)
        return (
            f"A label is predicted from a probability of {usual:g}{f' ({unusual})' * any(others)}."
        )

    @property
    def model_note(self) -> str:
        return model_note(self.frame["model"].unique())

    def showing(self, measure: str) -> Self:
        return replace(self, measure=look_up("measure", measure, MEASURES))

    def arranged(self, rows: Sequence[str], names: Mapping[str, str]) -> Self:
        """With these rows in this order, or else all, and some of them under other names."""
        own = self.rows()
        kept = [row for row in dict.fromkeys(rows) if row in own] if rows else own
        names = {row: names[row].strip() for row in kept if names.get(row, "").strip()}
        titles = [names.get(row, row) for row in kept]
        if twice := [title for title in titles if titles.count(title) > 1]:
            raise UserError(f"Two rows would be called {twice[0]!r}. Give each its own name.")
        order = self.frame["row"].cat.set_categories(kept).cat.rename_categories(titles)
        frame = self.frame.assign(row=order).dropna(subset="row").sort_values("row", kind="stable")
        chosen = tuple(kept) if kept != own else ()
        return replace(self, frame=frame, chosen_rows=chosen, renamed=names)

    def rows(self) -> list[str]:
        return list(self.cells["row"].unique())

    def columns(self, row: str | None = None) -> list[str]:
        cells = self.cells if row is None else self.cells[self.cells["row"] == row]
        return list(cells["column"].sort_values().unique())

    def places(self) -> list[tuple[str, str]]:
        return list(zip(self.cells["row"], self.cells["column"], strict=True))

    def find(self, cell: str) -> tuple[str, str]:
        """The row and column of a cell such as "an:size"."""
        if ":" not in cell:
            raise UserError(f"Name a cell as LOSS:BIAS, such as an:size; not {cell!r}.")
        return look_up("cell", cell, {":".join(place): place for place in self.places()})

    def cell(self, row: str, column: str) -> list[Run]:
        """Its runs by seed; none where it is empty."""
        chosen = (self.frame["row"] == row) & (self.frame["column"] == column)
        return [self.runs[key] for key in self.frame.loc[chosen, "key"]]

    def shown_runs(self) -> list[Run]:
        return [self.runs[key] for key in self.frame["key"]]

    def require(self, row: str, column: str) -> list[Run]:
        look_up("loss in this table", row, dict.fromkeys(self.rows()))
        look_up(f"bias with runs of {row}", column, dict.fromkeys(self.columns(row)))
        return self.cell(row, column)

    def edge_warning(self) -> str | None:
        flagged = self.frame["at_edge"].str.split(", ").explode()
        counts = flagged[flagged != ""].value_counts()
        if counts.empty:
            return None
        where = ", ".join(f"{count:,} at the {edge}" for edge, count in counts.items())
        edged, runs = (self.frame["at_edge"] != "").sum(), counted(len(self.frame), "run")
        return (
            f"{edged:,} of {runs} did best at the edge of their search ({where}). "
            "A wider search might score higher."
        )


def model_note(models: Iterable[str]) -> str:
    """What must be said beside the figures of these models, if anything."""
    return REGIONS_NOTE * any(name in MODELS and MODELS[name].reads_regions for name in models)


def studies(store: Store) -> dict[str, list[Run]]:
    """The stored runs that may share a table, by the title of what they share. Newest first."""
    runs = store.all(Run)[::-1]  # but last, those that only price a budget's checked answers
    return by_study(store, sorted(runs, key=lambda run: run.spec.study.checked > 0))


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
    table = pd.DataFrame(map(describe_run, runs))
    # Whole numbers stay whole beside the gaps of a run that was not trained here.
    gappy = [name for name in ("batch_size", "epoch") if name in table and table[name].hasnans]
    return table.astype(dict.fromkeys(gappy, "Int64"))


def describe_run(run: Run) -> dict[str, Any]:
    spec, chosen = run.spec, run.candidates[run.chosen] if was_trained(run) else None
    return {
        "loss": spec.method.loss,
        "bias": spec.bias,
        "seed": spec.seed,
        "protocol": spec.study.protocol.name,
        "full_fraction": spec.full_fraction,
        "lr": chosen and chosen.lr,
        "batch_size": chosen and chosen.batch_size,
        "epoch": chosen and run.epoch,
        "val_map": run.val_map,
        "test_map": run.test_map,
        "precision": run.precision,
        "recall": run.recall,
        "auroc": run.auroc,
        "threshold": run.threshold,
        "parameters": chosen.parameters if chosen else {},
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
    if not was_trained(run):
        return ""
    protocol, chosen = run.spec.study.protocol, run.candidates[run.chosen]
    rates, found = sorted({candidate.lr for candidate in run.candidates}), []
    if len(rates) > 1 and chosen.lr in (rates[0], rates[-1]):
        found.append("lowest rate" if chosen.lr == rates[0] else "highest rate")
    if run.epoch in (1, protocol.epochs):
        found.append("first epoch" if run.epoch == 1 else "last epoch")
    return ", ".join(found)


def was_trained(run: Run) -> bool:
    """Whether it has epochs and a search: it was made here, by a model that learns."""
    return bool(run.weights) and MODELS[run.spec.method.model].learns


def cells(table: pd.DataFrame, measure: Measure = MAP) -> pd.DataFrame:
    """Mean, sample deviation and count over the seeds for which the measure is defined."""
    names = ["row", "column", "model", "loss", "bias", "biased", "full_fraction"]
    found = (
        table.astype({measure.column: float, "val_map": float})
        .groupby(names, observed=True)
        .agg(
            mean=(measure.column, "mean"),
            deviation=(measure.column, "std"),
            seeds=(measure.column, "count"),
            val_mean=("val_map", "mean"),
        )
    )
    return with_changes(found.reset_index())


def with_changes(cells: pd.DataFrame) -> pd.DataFrame:
    """`change` is against the row's uniform cell; NaN for that cell, and where there is none."""
    uniform = cells["bias"] == BASELINE
    baseline = cells["mean"].where(uniform).groupby(cells["row"], observed=True).transform("first")
    return cells.assign(change=(cells["mean"] - baseline).mask(uniform))


def wide(summary: pd.DataFrame, values: str) -> pd.DataFrame:
    """Cells of one full fraction, with losses down and biases across."""
    table = summary.pivot(index="row", columns="column", values=values)
    table = table.reindex(  # with gaps, pivot orders them as they first appear
        index=summary["row"].sort_values().unique(),
        columns=summary["column"].sort_values().unique(),
    )
    return table.set_axis(list(table.index)).set_axis(list(table.columns), axis=1)
