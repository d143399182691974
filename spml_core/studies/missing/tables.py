"""Missing-label experiments as tables. Recent fits are kept, so a new threshold fits nothing."""

from collections.abc import Sequence
from functools import lru_cache

import pandas as pd

from spml_core.errors import look_up
from spml_core.studies.missing import measures, simulation
from spml_core.studies.missing.article import PUBLISHED, PUBLISHED_TRUE_RATE
from spml_core.studies.missing.comparison import Repaired, judge, repair_every_way
from spml_core.studies.missing.experiment import ARTICLE_RATES, Experiment
from spml_core.studies.missing.population import population

ARTICLE = Experiment()
CURVE_RATES = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)

_PLACES = {
    "training": simulation.missing_in_training,
    "evaluation": simulation.missing_in_evaluation,
}
_repairs = lru_cache(maxsize=8)(repair_every_way)


def simulate(
    experiment: Experiment = ARTICLE,
    rates: Sequence[float] = ARTICLE_RATES,
    *,
    threshold: float = 0.5,
    repeats: int = 1,
    where: str = "training",
) -> pd.DataFrame:
    """One row for each share of positives missing in `training` or in `evaluation`."""
    kept = _curves if len(rates) > 1 else _points
    trials = kept(experiment, tuple(rates), repeats, where)
    return simulation.measure(trials, threshold).assign(true_rate=_true_rate(experiment))


def check_article() -> pd.DataFrame:
    """Each of the article's figures, beside the same one computed now."""
    ours = simulate()
    table = PUBLISHED.melt("missing", var_name="measure", value_name="published")
    table["computed"] = ours[PUBLISHED.columns].melt("missing")["value"]
    rate = {"measure": "true_rate", "published": PUBLISHED_TRUE_RATE, "computed": ours.true_rate[0]}
    table = pd.concat([table, pd.DataFrame([rate])], ignore_index=True)
    return table.assign(agrees=table.computed.round(4) == table.published)


def scored_rows(experiment: Experiment, missing: float, where: str = "training") -> pd.DataFrame:
    """Each test row's true label, the label that it is judged by, and its score."""
    (trial,) = _points(experiment, (missing,), 1, where)
    truth = population(experiment)[1].y
    return pd.DataFrame({"truth": truth * 1, "label": trial.labels * 1, "score": trial.scores})


def score_histogram(experiment: Experiment, missing: float) -> pd.DataFrame:
    trial = _trained(experiment, missing)
    return measures.histogram(trial.labels, trial.scores)


def operating_points(experiment: Experiment, missing: float) -> pd.DataFrame:
    trial = _trained(experiment, missing)
    return measures.operating_points(trial.labels, trial.scores)


def recorded_by_difficulty(experiment: Experiment, missing: float) -> pd.DataFrame:
    return simulation.recorded_by_difficulty(experiment, _trained(experiment, missing))


def compare_repairs(
    experiment: Experiment, missing: float, *, threshold: float = 0.5, audited: int = 500
) -> pd.DataFrame:
    """One row for each repair, and last, as `complete`, a model with no label missing."""
    repairs = _repairs(experiment, _trained(experiment, missing), audited)
    complete = {"complete": Repaired(_trained(experiment, 0.0).scores)}
    table = judge(repairs | complete, population(experiment)[1].y, threshold)
    table.insert(0, "missing", missing)
    return table.assign(true_rate=_true_rate(experiment))


def _run(
    experiment: Experiment, rates: tuple[float, ...], repeats: int, where: str
) -> list[simulation.Trial]:
    return look_up("place for missing labels", where, _PLACES)(experiment, rates, repeats)


# Kept apart, so that sliding through single shares never pushes a whole curve out.
_curves, _points = lru_cache(maxsize=6)(_run), lru_cache(maxsize=32)(_run)


def _trained(experiment: Experiment, missing: float) -> simulation.Trial:
    return _points(experiment, (missing,), 1, "training")[0]


def _true_rate(experiment: Experiment) -> float:
    return float(population(experiment)[1].y.mean())
