"""The article's two experiments: positives go missing in training, or in evaluation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats
from spml_core.errors import UserError
from spml_core.studies.missing.experiment import Experiment
from spml_core.studies.missing.learners import LEARNERS
from spml_core.studies.missing.measures import at_threshold, auroc, over_repeats
from spml_core.studies.missing.population import population
from spml_core.studies.missing.shares import check_missing

MOST_REPEATS = 100


@dataclass(frozen=True, eq=False)
class Trial:
    """One model's test scores, which can be measured at any threshold without a new fit."""

    missing: float
    recorded: Bools  # the incomplete labels: the training rows', or the test rows'
    labels: Bools  # what the scores are judged against
    scores: Floats

    @cached_property
    def auroc(self) -> float:
        return auroc(self.labels, self.scores)


def missing_in_training(
    experiment: Experiment, rates: Sequence[float], repeats: int = 1
) -> list[Trial]:
    """Fit one model for each rate and repeat. The test labels stay complete."""
    train, test = population(experiment)
    trials = []
    for missing, rng in _draws(experiment, rates, repeats):
        recorded = train.recorded(experiment.mechanism, missing, rng)
        if experiment.noise:
            hidden = train.y & ~recorded
            recorded = (train.y ^ (rng.random(len(train.y)) < experiment.noise)) & ~hidden
        if recorded.all() or not recorded.any():
            raise UserError(
                "These settings leave one class only in the training labels. "
                "Raise the sample size, or lower the noise or the share left unlabelled."
            )
        scores = LEARNERS[experiment.learner].scores(train.x, recorded, test.x)
        trials.append(Trial(missing, recorded, test.y, scores))
    return trials


def missing_in_evaluation(
    experiment: Experiment, rates: Sequence[float], repeats: int = 1
) -> list[Trial]:
    """Fit one model with no label missing, and judge it against incomplete test labels."""
    _, test = population(experiment)
    (fixed,) = missing_in_training(experiment, [0])
    trials = []
    for missing, rng in _draws(experiment, rates, repeats):
        recorded = test.recorded(experiment.mechanism, missing, rng)
        trials.append(Trial(missing, recorded, recorded, fixed.scores))
    return trials


def measure(trials: Sequence[Trial], threshold: float = 0.5) -> pd.DataFrame:
    """One row for each rate: the mean and range over its repeats."""
    repeats = defaultdict(list)
    for trial in trials:
        repeats[trial.missing].append(
            {"missing": trial.missing, "auroc": trial.auroc}
            | at_threshold(trial.labels, trial.scores, threshold)
            | {"recorded_rate": float(np.count_nonzero(trial.recorded) / len(trial.recorded))}
        )
    return pd.DataFrame(map(over_repeats, repeats.values()))


def recorded_by_difficulty(experiment: Experiment, trial: Trial, groups: int = 5) -> pd.DataFrame:
    """c in equal groups of the training positives, from the easiest (1) to the hardest."""
    train, _ = population(experiment)
    kept = trial.recorded[train.y][train.difficulty[train.y].argsort()]
    c = [group.mean() for group in np.array_split(kept, min(groups, len(kept)))]
    return pd.DataFrame({"difficulty": np.arange(len(c)) + 1, "c": c})


def _draws(
    experiment: Experiment, rates: Sequence[float], repeats: int
) -> Iterator[tuple[float, np.random.Generator]]:
    """As in the article, one generator runs through a repeat's rates in order."""
    for missing in rates:
        check_missing(missing)
    if not 1 <= repeats <= MOST_REPEATS:
        raise UserError(f"The number of repeats must be from 1 to {MOST_REPEATS}, not {repeats}.")
    for repeat in range(repeats):
        rng = np.random.default_rng([experiment.seed, repeat])  # [seed, 0] seeds as `seed` does
        yield from ((missing, rng) for missing in rates)
