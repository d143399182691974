"""Stored runs as tables. Runs that differ in more than their seed are never averaged."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pandas as pd

from spml_core.errors import UserError, look_up
from spml_core.pipeline.runs.records import (
    BASELINE,
    Place,
    by_study,
    find_study,
    run_table,
    runs_by_version,
    study_version,
)
from spml_core.text import as_list, counted
from spml_core.training.models import MODELS
from spml_core.workspace.runs import SCORED_ON, Run, scored_on
from spml_core.workspace.specs import ELSEWHERE, Method
from spml_core.workspace.store import Store


@dataclass(frozen=True)
class Measure:
    """A figure that a table can show in its cells."""

    title: str
    column: str  # of `records.describe_run`
    help: str
    decimals: int = 3
    reach: float = 0.3  # the change against uniform that gets the strongest colour
    thresholded: bool = False

    def text(self, value: float, sign: str = "") -> str:
        """Format a value. Give `sign="+"` for a difference."""
        return "undefined" if math.isnan(value) else f"{value:{sign}z.{self.decimals}f}"


MEASURES = {
    "map": Measure(
        "mAP",
        "test_map",
        "Mean average precision, from 0 to 100: how well the images that hold a class are ranked "
        "above those that do not.",
        decimals=1,
        reach=10,
    ),
    "auroc": Measure(
        "AUROC",
        "auroc",
        "The chance that an image with a class outscores one without it, averaged over classes. "
        "Guessing gives 0.5.",
        reach=0.05,
    ),
    "precision": Measure(
        "precision",
        "precision",
        "Of the labels that are predicted, the share that is right.",
        thresholded=True,
    ),
    "recall": Measure(
        "recall", "recall", "Of the true labels, the share that is predicted.", thresholded=True
    ),
}
MAP = MEASURES["map"]


EARLIER_RECIPE = "Train these again, since an earlier recipe learnt their common classes badly"
REGIONS_NOTE = (
    "The recipe of the models that see regions was shaped on a sample of COCO, whose classes are "
    "familiar to the backbones, so other data may gain less. Their figures are not comparable "
    "with the paper's."
)


@dataclass(frozen=True)
class ResultTable:
    """The runs of one study and one full fraction, with methods as rows and biases as columns.

    Runs that train on all labels appear in the table of every full fraction. `store` is the version
    of the dataset that the runs saw, so use it for everything that is read about them.
    """

    store: Store
    study: str
    full_fraction: float
    runs: dict[str, Run]  # all runs of the study, by key
    frame: pd.DataFrame  # the `run_table` of the runs in this table
    measure: Measure = MAP
    chosen_rows: tuple[str, ...] = ()  # empty if all rows are shown in their usual order
    renamed: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell, as `summarise` gives it."""
        return summarise(self.frame, self.measure)

    @property
    def caption(self) -> str:
        data = self.store.name + " (synthetic data)" * self.store.dataset.synthetic
        share = f", {100 * self.full_fraction:g}% fully labelled" if self.full_fraction else ""
        spread = "Mean ± standard deviation over seeds." * bool((self.cells["seeds"] > 1).any())
        title = f"Test {self.measure.title} on {data}: {self.study}{share}."
        notes = [self.threshold_note, self.scoring_note, self.origin_note]
        return " ".join(filter(None, [title, spread, *notes]))

    @property
    def version_note(self) -> str:
        """Empty for runs on the dataset's current version."""
        if self.store.is_current:
            return ""
        return (
            f"These runs were trained and tested on version {self.store.version} of the dataset. "
            "It has changed since, so new runs go into a table of their own."
        )

    @property
    def origin_note(self) -> str:
        origins = {
            "Made elsewhere, and only scored here": self.frame["model"] == ELSEWHERE,
            EARLIER_RECIPE: self.frame["earlier_recipe"],
        }
        rows = {origin: self.frame.loc[runs, "row"].unique() for origin, runs in origins.items()}
        return " ".join(f"{why}: {', '.join(names)}." for why, names in rows.items() if len(names))

    @property
    def scoring_note(self) -> str:
        """A sentence on how incomplete test labels were scored. Empty if they are complete."""
        return SCORED_ON[scored_on(self.store)]

    @property
    def threshold_note(self) -> str:
        """A sentence on the thresholds. Empty if the measure needs none."""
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
        """Return a copy with only these rows in this order (by default all), renamed by `names`."""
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

    def places(self) -> list[Place]:
        return list(zip(self.cells["row"], self.cells["column"], strict=True))

    def find(self, cell: str) -> Place:
        """Return the row and the column of a cell that is written like "an:size"."""
        if ":" not in cell:
            raise UserError(f"Name a cell as LOSS:BIAS, such as an:size; not {cell!r}.")
        return look_up("cell", cell, {":".join(place): place for place in self.places()})

    def named(self, cells: Sequence[str]) -> list[Place]:
        """Find several cells, given as a list or as text with commas."""
        known = [":".join(place) for place in self.places()]
        return [self.find(cell) for cell in split_names("cells", cells, known)]

    def methods(self) -> dict[str, Method]:
        """Return the method of each row."""
        first = self.frame.drop_duplicates("row")[["row", "key"]].to_numpy()
        return {row: self.runs[key].spec.method for row, key in first}

    def own_rows(self) -> list[str]:
        """Return the rows of the user's own losses, models and scores, newest first."""
        own = [row for row, m in self.methods().items() if m.source or m.model == ELSEWHERE]
        rows = dict(self.frame.loc[self.frame["row"].isin(own), ["key", "row"]].to_numpy())
        newest = self.store.all(Run)[::-1] if own else []
        return list(dict.fromkeys(rows[run.key] for run in newest if run.key in rows))

    def challenge(self) -> tuple[Place, Place] | None:
        """Return a cell of the user's newest method, and the built-in cell to compare it with.

        That is the best on validation under the same bias, with the same model if there is one.
        """
        own, cells = self.own_rows(), self.cells
        ours = cells[cells["row"].isin(own[:1])][["column", "model"]]
        rivals = cells[~cells["row"].isin(own)].merge(ours, on="column", suffixes=("", "_own"))
        if rivals.empty:
            return None
        rivals["alike"] = rivals["model"] == rivals["model_own"]
        order = rivals.sort_values(["alike", "column", "val_mean"], ascending=[False, True, False])
        row, column = order[["row", "column"]].iloc[0]
        return (own[0], column), (row, column)

    def cell(self, row: str, column: str) -> list[Run]:
        """Return a cell's runs in the order of their seeds. An empty cell has none."""
        chosen = (self.frame["row"] == row) & (self.frame["column"] == column)
        return [self.runs[key] for key in self.frame.loc[chosen, "key"]]

    def shown_runs(self) -> list[Run]:
        return [self.runs[key] for key in self.frame["key"]]

    def require(self, row: str, column: str) -> list[Run]:
        """Return a cell's runs, or raise an error that lists the rows or columns that exist."""
        look_up("loss in this table", row, dict.fromkeys(self.rows()))
        look_up(f"bias with runs of {row}", column, dict.fromkeys(self.columns(row)))
        return self.cell(row, column)

    def run(self, row: str, column: str, seed: int | None = None) -> Run:
        """Return the run of a cell that has this seed. The default is the lowest seed."""
        by_seed = {str(run.spec.seed): run for run in self.require(row, column)}
        return look_up("seed", next(iter(by_seed)) if seed is None else str(seed), by_seed)

    def edge_warning(self) -> str | None:
        """Say how many runs did best at the limit of a searched setting, if any did."""
        flagged = self.frame["at_edge"].str.split(", ").explode()
        counts = flagged[flagged != ""].value_counts()
        if counts.empty:
            return None
        where = ", ".join(f"{count:,} at the {edge}" for edge, count in counts.items())
        edged, runs = (self.frame["at_edge"] != "").sum(), counted(len(self.frame), "run")
        return (
            f"In {edged:,} of {runs}, the best setting was at the limit of those tried ({where}). "
            "Other learning rates or more epochs might score higher."
        )


def model_note(models: Iterable[str]) -> str:
    """Return the caveat that belongs beside the figures of these models, or an empty text."""
    return REGIONS_NOTE * any(name in MODELS and MODELS[name].reads_regions for name in models)


def _tables(store: Store, study: str, runs: Sequence[Run]) -> dict[float, ResultTable]:
    """Return a study's tables by their full fraction."""
    frame, by_key = run_table(runs), {run.key: run for run in runs}
    ceiling = frame["keeps_all"]
    return {
        share: ResultTable(
            store, study, share, by_key, frame[ceiling | (frame["full_fraction"] == share)]
        )
        for share in sorted(set(frame.loc[~ceiling, "full_fraction"])) or [0.0]
    }


def all_tables(store: Store, runs: Iterable[Run]) -> list[ResultTable]:
    """Sort runs that all belong to one version of a dataset into their tables."""
    return [
        table
        for study, its_runs in by_study(store, runs).items()
        for table in _tables(store, study, its_runs).values()
    ]


def find_table(store: Store, study: str | None = None, full_fraction: float = 0.0) -> ResultTable:
    """Find one table, in any version of a dataset.

    Parameters
    ----------
    store
        Any version of the dataset.
    study
        The study's title. The default is the study of the newest run, preferring the current
        version.
    full_fraction
        The share of fully labelled training images.

    Returns
    -------
    The table, whose `store` is the version that its runs saw.

    Examples
    --------
    >>> find_table(store, "builtin-128, fast").cell("an", "size")
    """
    version = study_version(store, study)
    found = _tables(version, *find_study(version, study))
    return look_up("full fraction", f"{full_fraction:g}", {f"{s:g}": found[s] for s in found})


def stored_tables(
    store: Store, study: str | None = None, *, newest_first: bool = False
) -> list[ResultTable]:
    """Return the tables of one study or of all studies, those of the current version first."""
    return [
        table
        for version, runs in runs_by_version(store, study).items()
        for table in all_tables(version, runs[::-1] if newest_first else runs)
    ]


def arrange(
    tables: Sequence[ResultTable],
    measure: str = "map",
    rows: Sequence[str] = (),
    rename: Mapping[str, str] | None = None,
) -> list[ResultTable]:
    """Show another measure in these tables, and choose, order or rename their rows.

    A table that has none of the chosen rows is left out. A row that no table has is an error.
    """
    known = dict.fromkeys(row for table in tables for row in table.rows())
    rows = split_names("rows", rows, known)
    for row in [*rows, *(rename or {})]:
        look_up("row", row, known)
    arranged = (table.showing(measure).arranged(rows, rename or {}) for table in tables)
    return [table for table in arranged if len(table.frame)]


def summarise(table: pd.DataFrame, measure: Measure = MAP) -> pd.DataFrame:
    """Return each cell's mean, sample deviation and count, over the seeds that have the measure."""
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
    """Add `change`, each cell's difference from the `uniform` cell of its row, or else NaN."""
    uniform = cells["bias"] == BASELINE
    baseline = cells["mean"].where(uniform).groupby(cells["row"], observed=True).transform("first")
    return cells.assign(change=(cells["mean"] - baseline).mask(uniform))


def wide(summary: pd.DataFrame, values: str) -> pd.DataFrame:
    """Pivot one column of `summarise` into a table with methods as rows and biases as columns."""
    table = summary.pivot(index="row", columns="column", values=values)
    table = table.reindex(  # with gaps, pivot orders them as they first appear
        index=summary["row"].sort_values().unique(),
        columns=summary["column"].sort_values().unique(),
    )
    return table.set_axis(list(table.index)).set_axis(list(table.columns), axis=1)


def split_names(what: str, given: Sequence[str], known: Collection[str]) -> list[str]:
    """Split texts at their commas, except for a known name that itself contains a comma."""
    texts = [given] if isinstance(given, str) else given
    return [n for text in texts for n in ([text] if text in known else as_list(what, text, str))]
