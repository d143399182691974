"""The article's two experiments: positives go missing in training, or in evaluation."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from spml_core.arrays import Bools, Floats
from spml_core.bias.hiding import hide_at_random
from spml_core.errors import UserError
from spml_core.studies.missing.measures import at_threshold, auroc, over_repeats
from spml_core.studies.missing.shares import check_missing
from spml_core.studies.missing.synthetic import Experiment, fitted_scores

MOST_REPEATS = 100


@dataclass(frozen=True, eq=False)
class Trial:
    """One model's test scores, which can be measured at any threshold without a new fit."""

    missing: float
    recorded: Bools  # the incomplete labels: the training rows', or the test rows'
    truth: Bools  # of the test rows
    labels: Bools  # what the scores are judged against
    scores: Floats

    def rows(self) -> pd.DataFrame:
        columns = {"truth": self.truth * 1, "label": self.labels * 1, "score": self.scores}
        return pd.DataFrame(columns)


@lru_cache(maxsize=8)
def run_trials(
    experiment: Experiment, shares: tuple[float, ...], repeats: int = 1, evaluation: bool = False
) -> list[Trial]:
    """A trial for each repeat and share. With `evaluation`, test positives are hidden instead.

    As in the article, one generator runs through a repeat's shares in order.
    """
    if not shares:
        raise UserError("Choose at least one share of positives to leave unlabelled.")
    for missing in shares:
        check_missing(missing)
    if not 1 <= repeats <= MOST_REPEATS:
        raise UserError(f"The number of repeats must be from 1 to {MOST_REPEATS}, not {repeats}.")
    trial = _missing_in_evaluation if evaluation else _missing_in_training
    # [seed, 0] seeds as `seed` does.
    generators = (np.random.default_rng([experiment.seed, repeat]) for repeat in range(repeats))
    return [trial(experiment, missing, rng) for rng in generators for missing in shares]


def measure(trials: Sequence[Trial], threshold: float) -> pd.DataFrame:
    """One row for each share: the mean and range over its repeats."""
    repeats = defaultdict(list)
    for trial in trials:
        repeats[trial.missing].append(
            {"missing": trial.missing, "auroc": auroc(trial.labels, trial.scores)}
            | at_threshold(trial.labels, trial.scores, threshold)
            | {"recorded_rate": float(trial.recorded.mean())}
        )
    table = pd.DataFrame(map(over_repeats, repeats.values()))
    return table.assign(true_rate=trials[0].truth.mean())


def _missing_in_training(experiment: Experiment, missing: float, rng: np.random.Generator) -> Trial:
    train, test = experiment.train, experiment.test
    recorded = hide_at_random(train.y, missing, rng, train.weights(experiment.mechanism))
    if experiment.noise:
        hidden = train.y & ~recorded
        recorded = (train.y ^ (rng.random(len(train.y)) < experiment.noise)) & ~hidden
    if recorded.all() or not recorded.any():
        raise UserError(
            "These settings leave one class only in the training labels. "
            "Raise the sample size, or lower the noise or the share left unlabelled."
        )
    scores = fitted_scores(experiment.learner, train.x, recorded, test.x)
    return Trial(missing, recorded, test.y, test.y, scores)


def _missing_in_evaluation(
    experiment: Experiment, missing: float, rng: np.random.Generator
) -> Trial:
    test, (fixed,) = experiment.test, run_trials(experiment, (0.0,))
    recorded = hide_at_random(test.y, missing, rng, test.weights(experiment.mechanism))
    return Trial(missing, recorded, test.y, recorded, fixed.scores)
