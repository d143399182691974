"""A results table as text, CSV, Markdown or LaTeX, and the commands that reproduce it.

Each command is checked by planning it, so it is known to give exactly the table's runs.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import pandas as pd

from spml_core.arrays import digest
from spml_core.errors import UserError, look_up
from spml_core.features.backbones import BACKBONES
from spml_core.jobs.queue import Queue
from spml_core.pipeline.feature_sets import plan_features, stored_features
from spml_core.pipeline.labels.biases import BiasOptions
from spml_core.pipeline.labels.evidence import frequency_sources
from spml_core.pipeline.runs.job import Train
from spml_core.pipeline.runs.planning import answers_for, plan_training
from spml_core.pipeline.runs.settings import TrainingSettings
from spml_core.plugins import Plugin, all_losses
from spml_core.studies.results.commentary import observe
from spml_core.studies.results.table import MAP, MEASURES, ResultTable, wide
from spml_core.text import escape_latex, to_plain_csv
from spml_core.training.losses import LOSSES
from spml_core.training.models import PAPER_MODEL
from spml_core.training.protocols import FOLDS, PROTOCOLS
from spml_core.workspace.specs import RunSpec, Setup
from spml_core.workspace.store import Store
from spml_core.workspace.workspace import Workspace


def cell_texts(table: ResultTable) -> pd.DataFrame:
    """Return the cells as text such as '57.4 ± 0.3 (3)', after a first column `loss`."""
    texts = [f"{_mean(table, cell, '±')} ({cell['seeds']})" for _, cell in table.cells.iterrows()]
    shown = wide(table.cells.assign(text=texts), "text").fillna("")
    return shown.reset_index(names="loss", allow_duplicates=True)


def as_text(table: ResultTable) -> str:
    """Format the table for a terminal, followed by its observations."""
    lines = [table.caption, cell_texts(table).to_string(index=False)]
    if found := observe(table.showing("map").cells):
        lines += [*map(" ".join, found.sentences.items()), found.omissions]
    lines += [table.model_note, table.edge_warning() or ""]
    return "".join(f"{line}\n" for line in lines if line)


def as_csv(table: ResultTable) -> str:
    shown = table.cells[["row", "column", "full_fraction", "mean", "deviation", "seeds"]]
    shown = shown.rename(columns={"row": "loss", "column": "bias"})
    return to_plain_csv(shown.assign(study=table.caption, model=table.cells["model"]))


def as_markdown(table: ResultTable) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.splitlines()))

    shown = cell_texts(table)
    rows = [map(escape, shown.columns), [":--"] + ["--:"] * (shown.shape[1] - 1)]
    rows += [map(escape, row) for row in shown.to_numpy()]
    caption = escape(f"{table.caption} {table.model_note}".strip())
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + f"\n{caption}\n"


def as_latex(table: ResultTable) -> str:
    """Format the table for booktabs, with the best mean of each column in bold."""
    cells = table.cells
    best = cells.groupby("column", observed=True)["mean"].transform("max") == cells["mean"]
    same_count, several = cells["seeds"].nunique() == 1, cells["row"].nunique() > 1
    texts = []
    for (_, cell), is_best in zip(cells.iterrows(), best, strict=True):
        text = _mean(table, cell, r"\pm")
        if pd.notna(cell["mean"]):
            text = rf"$\mathbf{{{text}}}$" if is_best and several else f"${text}$"
        texts.append(text if same_count else f"{text} ({cell['seeds']})")
    shown = wide(cells.assign(text=texts), "text").fillna("--")
    seeds = f"Seeds per cell: {cells['seeds'].iloc[0] if same_count else 'in brackets'}."
    title = escape_latex(table.caption).replace("±", r"$\pm$")
    shown.index = pd.Index([escape_latex(_in_capitals(table, row)) for row in shown.index])
    corner = "Loss" if cells["model"].nunique() == 1 else "Method"
    shown = shown.rename(columns=escape_latex).rename_axis(columns=corner)
    return comments(r"Needs \usepackage{booktabs}", table.model_note) + shown.style.to_latex(
        column_format="l" + "c" * shown.shape[1],
        caption=f"{title} {seeds}",
        hrules=True,
        position_float="centering",
    )


def comments(*texts: str) -> str:
    """Return the texts as LaTeX comments."""
    return "".join(f"% {line}\n" for text in texts for line in text.splitlines())


FORMATS: dict[str, Callable[[ResultTable], str]] = {
    "table": as_text,
    "csv": as_csv,
    "markdown": as_markdown,
    "latex": as_latex,
}


def _in_capitals(table: ResultTable, row: str) -> str:
    """Write a built-in loss in capitals, as papers do, unless the user renamed the row."""
    if row in table.renamed.values():
        return row
    return " ".join(word.upper() if word in LOSSES else word for word in row.split(" "))


def _mean(table: ResultTable, cell: pd.Series, plus_minus: str) -> str:
    mean = table.measure.text(cell["mean"])
    if pd.isna(cell["deviation"]):
        return mean
    return f"{mean} {plus_minus} {table.measure.text(cell['deviation'])}"


Words = tuple[str, ...]


def format_table(table: ResultTable, format: str) -> str:
    """Format a table in one of FORMATS. LaTeX starts with the commands that reproduce it."""
    text = look_up("format", format, FORMATS)(table)
    if format != "latex":
        return text
    return comments("To repeat it:", *table_commands(table, format)) + text


def table_commands(table: ResultTable, format: str = "latex") -> list[str]:
    """Return POSIX shell commands that train a table's runs and then print it in this format."""
    store, files, lost = table.store, {}, []
    biases = defaultdict[tuple[Words, str, str], list[str]](list)
    for (row, column), settings in cell_settings(table).items():
        specs = [run.spec for run in table.cell(row, column)]
        if not settings or (settings.options.plugin and settings.options.plugin.edited()):
            lost.append(" ".join(f"{row}:{column}".splitlines()))
            continue
        if settings.names:
            files[_names_file(settings)] = settings.names
        seeds = _joined(spec.seed for spec in specs)
        biases[_flags(settings), seeds, settings.losses[0]].append(specs[0].bias)
    losses = defaultdict[tuple[Words, str, str], list[str]](list)
    for (flags, seeds, loss), names in biases.items():
        losses[flags, seeds, ",".join(names)].append(loss)
    cause = "Made elsewhere, or from inputs that have changed"
    if table.shown_runs()[0].spec.study.protocol == FOLDS:
        cause = "Made by `spml retrain`, from the answers of that time"
    lines = [f"# {cause}: {', '.join(lost)}"] * bool(lost)
    for file, pairs in files.items():
        csv = pd.DataFrame(pairs, columns=["class", "description"]).to_csv(index=False)
        lines.append(shlex.join(["printf", r"%s\n", *csv.splitlines()]) + f" > {file}")
    for (flags, seeds, bias), names in losses.items():
        cells = ("--loss", ",".join(names), "--bias", bias, "--seeds", seeds)
        lines.append(shlex.join(["spml", "train", store.name, *cells, *flags]))
    return [*lines, shlex.join(_printing(table, format))]


def cell_settings(
    table: ResultTable, *, one_per_column: bool = False
) -> dict[tuple[str, str], TrainingSettings | None]:
    """Find the training settings that give each cell's first run, or None if no settings do.

    With `one_per_column`, the search in a column stops at the first cell that has settings.
    """
    store, found, served = table.store, {}, set()
    if not store.is_current:  # new runs train on the current version
        return dict.fromkeys(table.places())
    shared = _shared(store, table.shown_runs()[0].spec.study, table.full_fraction)
    plugins = _plugins(store)
    for row, column in table.places():
        if column not in served:
            spec = table.cell(row, column)[0].spec
            found[row, column] = settings = shared and _settings_of(store, shared, spec, plugins)
            served |= {column} if settings and one_per_column else set()
    return found


def _printing(table: ResultTable, format: str) -> Iterator[str]:
    yield from ("spml", "results", table.store.name, "--study", table.study)
    yield from ("--full-fraction", _joined([table.full_fraction]), "--format", format)
    if table.measure != MAP:
        yield from ("--measure", next(key for key in MEASURES if MEASURES[key] == table.measure))
    for row in table.chosen_rows:
        yield from ("--rows", row)
    for old, new in table.renamed.items():
        yield from ("--rename", f"{old}={new}")


def _shared(store: Store, study: Setup, full_fraction: float) -> TrainingSettings | None:
    """Return the settings that all runs of a table share, or None if they are gone."""
    protocol, named = study.protocol, {r.key: (n, r) for n, r in stored_features(store).items()}
    if study.features not in named or protocol.name not in PROTOCOLS:
        return None
    name, record = named[study.features]
    preset = BACKBONES.get(record.backbone or "")
    usual_size = preset and preset.resolution == record.resolution
    if usual_size and plan_features(store, record.backbone).key == record.key:
        name = record.backbone or name  # which a new workspace can extract
    usual = PROTOCOLS[protocol.name]
    return TrainingSettings(
        features=name,
        protocol=protocol.name,
        learning_rates=protocol.learning_rates * (protocol.learning_rates != usual.learning_rates),
        batch_sizes=protocol.batch_sizes * (protocol.batch_sizes != usual.batch_sizes),
        epochs=protocol.epochs if protocol.epochs != usual.epochs else None,
        validation=study.validation,
        full_fractions=[full_fraction],
        answers=None if answers_for(store, None) == study.answers else bool(study.answers),
    )


def _settings_of(
    store: Store, shared: TrainingSettings, spec: RunSpec, plugins: Sequence[Plugin]
) -> TrainingSettings | None:
    """Try settings, simplest first, until their plan contains exactly this run.

    They have to be searched for, because a run stores only a hash of its bias's options.
    """
    method = spec.method
    cell = replace(shared, models=[method.model], losses=[method.loss], biases=[spec.bias])
    cell = replace(cell, seeds=[spec.seed], names=method.descriptions)
    ks = dict.fromkeys([None, method.k])
    for plugin, options, k in product([None, *plugins], _bias_options(store, spec), ks):
        try:
            loss = all_losses(plugin).get(method.loss)
            searched = {
                f"{method.loss}.{name}": values
                for name, values in method.search
                if loss and list(values) != list(loss.search.get(name, ()))
            }
            options = replace(options, plugin=plugin)
            settings = replace(cell, parameters=searched, k=k, options=options)
            if spec.identity in {each.identity for each in plan_training(store, settings).runs}:
                return settings
        except UserError:
            continue
    return None


def _bias_options(store: Store, spec: RunSpec) -> list[BiasOptions]:
    options = [BiasOptions(source) for source in (None, *frequency_sources(store))]
    if exponents := re.fullmatch(r"a = (\S+), b = (\S+)", spec.bias_note):
        options.append(BiasOptions(None, float(exponents[1]), float(exponents[2])))
    return options


def _plugins(store: Store) -> list[Plugin]:
    """Return the plugin files that this dataset's training jobs used, newest first."""
    queue = Queue(Workspace(store.database.home), start_workers=False)
    jobs = [job for job in queue.jobs() if job.store == store.id and job.kind == "train"]
    tasks = (queue.task(job.id) for job in jobs)
    given = (task.plugin for task in tasks if isinstance(task, Train) and task.plugin)
    return list(dict.fromkeys(replace(plugin, objects=()) for plugin in given))


def _flags(settings: TrainingSettings) -> Words:
    """Return the flags of `spml train` for everything except the loss, the bias and the seeds."""
    options, plain = settings.options, BiasOptions()
    flags = {
        "--model": settings.models[0] != PAPER_MODEL and settings.models[0],
        "--names": settings.names and _names_file(settings),
        "--features": settings.features,
        "--protocol": settings.protocol,
        "--lr": _joined(settings.learning_rates),
        "--batch-size": _joined(settings.batch_sizes),
        "--epochs": settings.epochs,
        "--validation": settings.validation != "full" and settings.validation,
        "--full-fraction": settings.full_fractions[0],
        "--k": settings.k,
        "--frequency-source": options.frequency_source,
        "--size-exponent": options.size_exponent != plain.size_exponent
        and _joined([options.size_exponent]),
        "--distance-exponent": options.distance_exponent != plain.distance_exponent
        and _joined([options.distance_exponent]),
        "--plugin": options.plugin and (options.plugin.path or options.plugin.file_name),
    }
    pairs = [(flag, str(value)) for flag, value in flags.items() if value]
    pairs += [("--param", f"{name}={_joined(v)}") for name, v in settings.parameters.items()]
    switch = {None: (), True: ("--answers",), False: ("--no-answers",)}[settings.answers]
    return (*(word for pair in pairs for word in pair), *switch)


def _names_file(settings: TrainingSettings) -> str:
    return f"names-{digest(settings.names)[:6]}.csv"


def _joined(numbers: Iterable[float]) -> str:
    return ",".join(repr(number).removesuffix(".0") for number in numbers)
